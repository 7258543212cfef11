"""Synthetic inputs of any size, from a seed that nothing was tuned on."""

from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from PIL import Image

import pgm_gaze as pg
from pgm_gaze.datasets.synthetic.graphs import sample_segmentation
from pgm_gaze.datasets.synthetic.writing import write_sample

SEED = 7919


def write_uai_grid(size: int, directory: Path) -> None:
    side = round(size**0.5)
    pg.write_uai(
        pg.FactorGraph.grid(*sample_segmentation(side, side, 2, SEED)), directory / "grid.uai"
    )


def write_chains(size: int, directory: Path) -> None:
    rng = np.random.default_rng(SEED)
    y = rng.integers(4, size=(size, 10)).repeat(3, axis=1)
    np.savez(directory / "chains.npz", X=np.eye(4)[y] + rng.normal(size=(*y.shape, 4)), y=y)


def write_tracker_samples(size: int, directory: Path) -> None:
    rng, row = np.random.default_rng(SEED), np.arange(size)
    points = rng.uniform(0, 1000, (size, 2))[row // 20] + rng.normal(0, 3, (size, 2))
    table = pd.DataFrame(points.round(2), columns=["x", "y"])
    table = table.assign(time_ms=row * 16.5, image=[f"{n}.png" for n in row // 200])
    table.to_csv(directory / "export.csv", index=False)


def write_recordings(size: int, directory: Path) -> None:
    """Record `size` viewers with the mouse, under the published protocol."""
    from pgm_gaze.study.plan import read_plan, write_plan
    from pgm_gaze.study.protocol import Protocol
    from pgm_gaze.study.recordings import StepResult, create_session
    from pgm_gaze.study.running import Study
    from pgm_gaze.study.selection import select_items

    write_sample("attributes", 240, SEED, directory / "data")
    images, rng = directory / "data/images", np.random.default_rng(SEED)
    items = select_items(images, directory / "data/labels.csv", [], (30, 18, 12), None, SEED)
    write_plan(directory, images, items, Protocol("mouse"))
    study = Study(read_plan(directory))
    steps = study.start_session().steps
    study.close()
    for index in range(size):
        session = create_session(study.plan, index + 2, steps)
        for _ in steps:
            result = StepResult(size=[140, 140], interrupted=False, hit=True, tracked=None)
            result["fixations"] = rng.uniform(1, 139, (8, 4)).round(2).tolist()
            result["samples"] = rng.uniform(1, 139, (200, 4)).round(2).tolist()
            session.add_result(result | {"answer": int(rng.integers(2)), "response_ms": 900})


def write_tiny_images(size: int, directory: Path) -> None:
    """Write distinct images with labels and fixations, small enough to process 10,000."""
    rng, names = np.random.default_rng(SEED), [f"{index:05}.png" for index in range(size)]
    (directory / "images").mkdir()
    for name in names:
        Image.fromarray(rng.integers(256, size=(24, 32, 3), dtype=np.uint8)).save(
            directory / "images" / name
        )
    x, y = rng.uniform(0, 24, (2, 5 * size)).round(1)
    pd.DataFrame({"image": names * 5, "x": x, "y": y}).to_csv(
        directory / "fixations.csv", index=False
    )
    labels = pd.DataFrame({"image": names, "pointy": rng.integers(2, size=size)})
    labels.to_csv(directory / "labels.csv", index=False)


def _write_sample(kind: str, size: int, directory: Path) -> None:
    write_sample(kind, size, SEED, directory)


# Each input's writer, the unit of its size, a small size and a typical size.
INPUTS: dict[str, tuple[Callable[[int, Path], None], str, int, int]] = {
    "uai": (write_uai_grid, "variables", 100, 10_000),
    "chains": (write_chains, "chains", 30, 300),
    "export": (write_tracker_samples, "samples", 2000, 100_000),
    "recordings": (write_recordings, "viewers", 1, 10),
    "scenes": (partial(_write_sample, "scenes"), "scenes", 100, 1000),
    "gaze": (partial(_write_sample, "gaze"), "images", 6, 60),
    "attributes": (partial(_write_sample, "attributes"), "images", 40, 240),
    "schools": (partial(_write_sample, "schools"), "images", 120, 320),
    "landscapes": (partial(_write_sample, "landscapes"), "images", 40, 240),
    "tiny": (write_tiny_images, "images", 1000, 1000),
}
