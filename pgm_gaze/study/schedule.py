"""Build a viewer's schedule: screening, then blocks of trials with unannounced checks."""

from collections import Counter
from itertools import cycle
from typing import Literal, NotRequired, TypedDict

import numpy as np

from pgm_gaze.study.plan import Item, Plan

type StepKind = Literal["screening", "trial", "check", "break"]

# Both are fractions of the image's sides.
MARK_SIDE = 0.22
MARK_DISTANCE = 0.33  # from the centre, which viewers fixate without instruction


class Step(TypedDict):
    """One entry of a schedule. A break has only a `kind`, and a trial has no `mark`."""

    kind: StepKind
    attribute: NotRequired[str]
    image: NotRequired[str]
    mark: NotRequired[list[float]]  # left, top, width, height, as fractions of the image


def build_schedule(
    plan: Plan, recorded_counts: Counter[Item], pending_counts: Counter[Item], viewer_number: int
) -> list[Step]:
    """Choose and order a new viewer's steps.

    Parameters
    ----------
    plan : Plan
    recorded_counts : Counter of Item
        The number of usable recordings of each item. Items with the fewest are chosen first.
    pending_counts : Counter of Item
        The number of unfinished viewers who have yet to see each item. It breaks ties.
    viewer_number : int
        Seeds the order, together with the protocol's `seed`.

    Returns
    -------
    list of Step
    """
    protocol, rng = plan.protocol, np.random.default_rng([plan.protocol.seed, viewer_number])
    ranked_items = [plan.items[index] for index in rng.permutation(len(plan.items))]
    ranked_items.sort(key=lambda item: (recorded_counts[item], pending_counts[item]))
    max_item_count = protocol.trials - protocol.checks
    item_count = min(max_item_count, len(ranked_items))
    items = [ranked_items[index] for index in rng.permutation(item_count)]
    # Marks are drawn on images that the viewer does not judge, if there are any.
    judged_images = {image for _, image in items}
    other_images = {*plan.background_images, *(image for _, image in plan.items)} - judged_images
    background_images = cycle(rng.permutation(sorted(other_images or judged_images)).tolist())

    def create_marked_step(kind: StepKind) -> Step:
        angle = rng.uniform(0, 2 * np.pi)
        corner = 0.5 + MARK_DISTANCE * np.array([np.cos(angle), np.sin(angle)]) - MARK_SIDE / 2
        mark = [*corner.round(3).tolist(), MARK_SIDE, MARK_SIDE]
        attribute = items[rng.integers(item_count)][0]
        return Step(kind=kind, attribute=attribute, image=next(background_images), mark=mark)

    check_count = -(-protocol.checks * item_count // max_item_count)
    trials: list[Step] = []
    for indices in np.array_split(np.arange(item_count), max(check_count, 1)):
        segment = [Step(kind="trial", attribute=items[i][0], image=items[i][1]) for i in indices]
        if check_count:
            segment.insert(int(rng.integers(len(segment) + 1)), create_marked_step("check"))
        trials += segment
    steps = [create_marked_step("screening") for _ in range(protocol.screening)]
    block_count = min(-(-len(trials) * protocol.blocks // protocol.trials), len(trials))
    for block_index, indices in enumerate(np.array_split(np.arange(len(trials)), block_count)):
        steps += [Step(kind="break")] * (block_index > 0) + [trials[index] for index in indices]
    return steps
