"""Conversion options. This module imports nothing heavy, so that `--help` can use it."""

import math
import re
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from pgm_gaze.exceptions import InputError, check_choice

ROLES = (
    *("x", "y", "image", "viewer", "attribute", "trial", "eye", "valid", "event"),
    *("onset", "duration", "end", "image_onset", "fixation", "time"),
)
UNITS = "pixels", "fractions", "image-pixels", "image-fractions", "height", "norm"
ORIGINS = "top-left", "bottom-left", "centre", "centre-y-up"
PLACEMENTS = "centre", "fit", "stretch"
MILLISECONDS = {"s": 1e3, "ms": 1.0, "us": 1e-3, "ns": 1e-6}
DISPERSION = 80.0  # pixels: about two degrees on a desktop screen
MIN_DURATION_MS = 100.0


@dataclass(frozen=True)
class ConversionOptions:
    """What an export does not state. Each field is an option of `pgm-gaze gaze convert`."""

    screen: str | Sequence[float] | None = None
    camera: str | Sequence[float] | None = None
    image: str | None = None
    images: str | Path | None = None
    placement: str | Sequence[float] | None = None
    trials: str | Path | None = None
    viewer: str | None = None
    columns: Mapping[str, str] = field(default_factory=dict)
    units: str | None = None
    origin: str | None = None
    time_unit: str | None = None
    dispersion: float = DISPERSION
    shortest: float = MIN_DURATION_MS
    screen_cm: float | None = None
    distance_cm: float | None = None
    drop_first: bool = False
    keep_invalid: bool = False

    def __post_init__(self) -> None:
        for role in self.columns:
            check_choice("column role", role, ROLES)
        choices = {"units": UNITS, "origin": ORIGINS, "time_unit": tuple(MILLISECONDS)}
        for name, allowed in choices.items():
            if getattr(self, name):
                check_choice(name, getattr(self, name), allowed)
        if sum(map(bool, (self.image, self.trials, "image" in self.columns))) > 1:
            raise InputError("give only one of --image, --trials and --column image=NAME")
        if (self.screen_cm is None) != (self.distance_cm is None):
            raise InputError("give both --screen-cm and --distance-cm, or neither")
        if self.images and not Path(self.images).is_dir():
            raise InputError(f"--images {self.images} is not a directory")


def check_column_roles(
    path: Path, options: ConversionOptions, supported_roles: Collection[str], format_name: str
) -> None:
    """Refuse a `--column` role that a format without free columns cannot use."""
    for role in options.columns:
        if role not in supported_roles:
            raise InputError(f"{path}: --column {role} does not apply to {format_name}")


def parse_size(size: str | Sequence[float]) -> tuple[float, float]:
    """Return the width and height from ``"1920x1080"`` or from a pair of numbers."""
    separator = r"\s*[xX\N{MULTIPLICATION SIGN}*,]\s*"
    try:
        width, height = map(float, re.split(separator, size) if isinstance(size, str) else size)
        if 0 < width < math.inf and 0 < height < math.inf:
            return width, height
    except ValueError:
        pass
    raise InputError(f"a size must be WIDTHxHEIGHT, such as 1920x1080, not {size!r}")


def parse_placement(placement: str | Sequence[float]) -> str | tuple[float, ...]:
    """Return one of `PLACEMENTS`, or a box of left, top, width and height."""
    if isinstance(placement, str) and (name := placement.replace("center", "centre")) in PLACEMENTS:
        return name
    try:
        box = tuple(map(float, placement.split(",") if isinstance(placement, str) else placement))
        if len(box) == 4 and all(map(math.isfinite, box)) and min(box[2:]) > 0:
            return box
    except ValueError:
        pass
    raise InputError(
        f"a placement must be {', '.join(PLACEMENTS)} or LEFT,TOP,WIDTH,HEIGHT, not {placement!r}"
    )
