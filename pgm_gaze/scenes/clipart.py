"""The 58 clip-art objects of Abstract Scenes (Zitnick and Parikh, 2013)."""

from typing import NamedTuple


class SpriteType(NamedTuple):
    """One category of clip-art objects, at the index that the data set calls its type."""

    category: str
    prefix: str  # of the sprites' file names
    names: list[str]  # indexed by subtype


POSES = ["hold", "jump", "kick", "run", "sit", "relax", "wave"]
EXPRESSIONS = ["angry", "laugh", "smile", "sad", "surprise"]
CHILD_SPRITES = len(POSES) * len(EXPRESSIONS)  # a child's subtype is pose * 5 + expression

CANVAS = 500, 400
DEPTH_SCALE = 0.7  # scale factor of a sprite for each depth level


def _split_names(text: str) -> list[str]:
    return text.split(", ")


SPRITE_TYPES = [
    SpriteType(
        "sky",
        "s",
        _split_names(
            "helicopter, hot-air balloon, cloud, sun, lightning cloud, rain cloud, rocket, airplane"
        ),
    ),
    SpriteType(
        "large",
        "p",
        _split_names(
            "bee spring rider, slide, sandbox, grill, swing, tent, table, pine tree, leafy tree, "
            "apple tree"
        ),
    ),
    SpriteType("boy", "hb0", ["Mike"] * CHILD_SPRITES),
    SpriteType("girl", "hb1", ["Jenny"] * CHILD_SPRITES),
    SpriteType("animals", "a", _split_names("bear, cat, dog, duck, owl, snake")),
    SpriteType(
        "clothing",
        "c",
        _split_names(
            "baseball cap, crown, chef hat, pirate hat, winter hat, propeller beanie, witch hat, "
            "viking helmet, glasses, sunglasses"
        ),
    ),
    SpriteType(
        "food", "e", _split_names("pie, pizza, hot dog, ketchup, mustard, hamburger, drink")
    ),
    SpriteType(
        "toys",
        "t",
        _split_names(
            "baseball, pail, beach ball, basketball, soccer ball, tennis ball, football, frisbee, "
            "bat, balloons, glove, shovel, tennis racket, kite, fire"
        ),
    ),
]

# Pixel offset from a child's centre to the eyes, indexed by pose, at depth 0 and facing right.
EYE_OFFSETS = {
    "mike": [(-16, -65), (-9, -61), (-17, -67), (-8, -65), (1, -39), (-17, -35), (-17, -64)],
    "jenny": [(-11, -65), (-5, -69), (-22, -66), (-1, -64), (1, -40), (-17, -41), (1, -65)],
}
