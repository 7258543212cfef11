"""Synthetic clip-art scenes with sentences, to run the pipeline without a download."""

import random
from typing import NamedTuple

import numpy as np
import pandas as pd

from pgm_gaze.datasets.public.abstract_scenes import CLASS_SIZE, build_clipart_objects
from pgm_gaze.exceptions import check_count
from pgm_gaze.scenes.clipart import CANVAS, CHILD_SPRITES, SPRITE_TYPES
from pgm_gaze.scenes.collection import Scenes

SKY, LARGE, BOY, GIRL, ANIMALS, CLOTHING, FOOD, TOYS = range(8)
SENTENCES_PER_SCENE = 6
MENTION_WEIGHTS = {
    SKY: 0.5,
    LARGE: 0.6,
    BOY: 3,
    GIRL: 3,
    ANIMALS: 2.2,
    CLOTHING: 0.8,
    FOOD: 0.9,
    TOYS: 1.2,
}
VERBS = {
    SKY: ["is looking at", "points at"],
    LARGE: ["is standing by", "runs to"],
    BOY: ["is waving at", "plays with"],
    GIRL: ["is waving at", "plays with"],
    ANIMALS: ["is scared of", "is watching"],
    CLOTHING: ["is wearing", "likes"],
    FOOD: ["wants", "is holding"],
    TOYS: ["is playing with", "has"],
}


class Sprite(NamedTuple):
    type: int
    subtype: int
    x: int
    y: int
    depth: int
    flip: int


def sample_scenes(n_scenes: int = 1000, seed: int = 0) -> Scenes:
    """Generate synthetic scenes, with 6 sentences for each.

    Ten consecutive scenes form a group, and share two objects that are often mentioned. Fixed
    rules decide the mentions, so scores on these scenes say nothing about people.

    Parameters
    ----------
    n_scenes : int
    seed : int

    Returns
    -------
    Scenes

    Examples
    --------
    >>> import pgm_gaze as pg
    >>> len(pg.sample_scenes(20).sentences)
    120
    """
    check_count("n_scenes", n_scenes, 1)
    check_count("seed", seed, 0)
    rng = random.Random(int(seed))
    props = [
        (t, s)
        for t in MENTION_WEIGHTS
        if t not in (BOY, GIRL)
        for s in range(len(SPRITE_TYPES[t].names))
    ]
    prop_weights = {prop: MENTION_WEIGHTS[prop[0]] * rng.lognormvariate(0, 0.7) for prop in props}
    rows, sentences, story = [], [], []
    for scene in range(n_scenes):
        if scene % CLASS_SIZE == 0:
            story = rng.sample(props, 2)
        present = dict.fromkeys(story + rng.sample(props, rng.randint(2, 4)))
        sprites = _sample_layout(rng, list(present), story)
        weights = [
            prop_weights.get(sprite[:2], MENTION_WEIGHTS[sprite.type])
            * 0.6**sprite.depth
            * (1 + (sprite[:2] in story))
            for sprite in sprites
        ]
        rows += [(scene, *sprite) for sprite in sprites]
        sentences += [
            (scene, _sample_sentence(rng, sprites, weights)) for _ in range(SENTENCES_PER_SCENE)
        ]
    fields, ids = np.array(rows), np.arange(n_scenes)
    return Scenes(
        build_clipart_objects(fields[:, 0], fields[:, 1:]),
        pd.DataFrame(sentences, columns=["scene", "sentence"]),
        pd.DataFrame({"scene": ids, "group": ids // CLASS_SIZE}),
        synthetic=True,
    )


def _sample_layout(
    rng: random.Random, props: list[tuple[int, int]], story: list[tuple[int, int]]
) -> list[Sprite]:
    """Position the children, the clothes on them, and the story's objects in front of them."""
    width, height = CANVAS

    def sample_sprite(kind: int, subtype: int) -> Sprite:
        y = rng.randint(20, 90) if kind == SKY else rng.randint(height // 2, height - 50)
        return Sprite(
            kind, subtype, rng.randint(30, width - 30), y, rng.randrange(3), rng.randrange(2)
        )

    kinds = rng.choices([[BOY, GIRL], [BOY], [GIRL]], [8, 1, 1])[0]
    children = [sample_sprite(kind, rng.randrange(CHILD_SPRITES)) for kind in kinds]
    sprites = list(children)
    for prop in props:
        sprite, child = sample_sprite(*prop), rng.choice(children)
        if sprite.type == CLOTHING:
            sprite = sprite._replace(x=child.x, y=child.y - 70, depth=child.depth)
        elif prop in story and sprite.type != SKY:
            x = child.x + (-1 if child.flip else 1) * rng.randint(50, 120)
            sprite = sprite._replace(
                x=min(max(x, 10), width - 10), y=child.y + rng.randint(-40, 20)
            )
        sprites.append(sprite)
    return sprites


def _sample_sentence(rng: random.Random, sprites: list[Sprite], weights: list[float]) -> str:
    first, second = rng.choices(sprites, weights, k=2)
    if second.type in (BOY, GIRL):
        first, second = second, first
    subject = _sample_noun_phrase(rng, first).capitalize()
    if first == second:
        return f"{subject} can be seen in the park."
    verb = rng.choice(VERBS[second.type]) if first.type in (BOY, GIRL) else "can be seen with"
    return f"{subject} {verb} {_sample_noun_phrase(rng, second)}."


def _sample_noun_phrase(rng: random.Random, sprite: Sprite) -> str:
    name = SPRITE_TYPES[sprite.type].names[sprite.subtype]
    if sprite.type in (BOY, GIRL):
        return name if rng.random() < 0.9 else f"the {SPRITE_TYPES[sprite.type].category}"
    is_vague = name.endswith(("ball", "hat", "tree")) and rng.random() < 0.4
    return f"the {name[-4:].strip() if is_vague else name}"
