"""The settings in plan.toml. The defaults are those of Murrugarra-Llerena and Kovashka (2017)."""

import json
import re
import tomllib
from dataclasses import dataclass, field, fields
from pathlib import Path

from pgm_gaze.exceptions import InputError, check_choice
from pgm_gaze.io.text_files import read_text

SOURCES = "gazepoint", "mouse"
MIN_MARK_SECONDS = 1.0  # the time needed to find a mark and fixate it
FORMAT_VERSION = 1  # of plans and recordings
KEY_PATTERN = re.compile(r"\S|arrow(left|right|up|down)|enter")


def _define_setting[T](default: T, comment: str, low: float = 0, high: float = 10_000) -> T:
    return field(default=default, metadata={"comment": comment, "range": (low, high)})


@dataclass(frozen=True)
class Protocol:
    """A study's settings, validated on construction.

    The field names are the keys of plan.toml and of session.json. Each field's comment is written
    to plan.toml, and docs/study.md describes them. `questions` maps attributes to their wording.

    Raises
    ------
    InputError
        If a setting has the wrong type or is out of range.
    """

    source: str = _define_setting("gazepoint", '"gazepoint", or "mouse" on a blurred image')
    trials: int = _define_setting(200, "per viewer, with the checks; limited by the items", 1)
    checks: int = _define_setting(20, "a missed check flags the trials up to the next check")
    blocks: int = _define_setting(4, "separated by breaks; fewer if there are fewer trials", 1)
    break_minutes: float = _define_setting(5.0, "minimum duration of a break", high=120)
    screening: int = _define_setting(10, "marked images before the first trial", high=100)
    screening_misses: int = _define_setting(0, "more misses screen a viewer out", high=100)
    question_seconds: float = _define_setting(2.0, "before each image", high=60)
    seconds: float = _define_setting(2.0, "per image with a tracker; 5 suits scenes", 0.2, 120)
    mouse_seconds: float = _define_setting(6.0, "per image with the mouse", 0.2, 120)
    yes_key: str = _define_setting("y", 'a character, or a name such as "ArrowLeft"')
    no_key: str = _define_setting("n", "as yes_key")
    image_size: float = _define_setting(0.8, "maximum fraction of the window", 0.1, 1)
    tracker: str = _define_setting("127.0.0.1:4242", "the address of Gazepoint Control")
    calibration_error: float = _define_setting(60.0, "maximum mean error, in screen pixels", 1)
    least_tracked: float = _define_setting(0.5, "minimum tracked fraction of a trial", high=1)
    spotlight: float = _define_setting(0.1, "mouse: sharp radius / longer image side", 0.01, 1)
    blur: float = _define_setting(0.03, "mouse: blur sigma / longer image side", 0.001, 0.5)
    seed: int = _define_setting(0, "of the image order", high=2**32)
    questions: dict[str, str] = field(default_factory=dict)

    def __post_init__(self) -> None:
        for setting in fields(self)[:-1]:
            value, value_type = getattr(self, setting.name), type(setting.default)
            low, high = setting.metadata["range"]
            if value_type is str:
                if not isinstance(value, str):
                    raise InputError(f"{setting.name} must be text in double quotes, not {value!r}")
            elif type(value) not in (int, value_type) or not low <= value <= high:
                type_name = "a whole number" if value_type is int else "a number"
                raise InputError(
                    f"{setting.name} must be {type_name} from {low} to {high}, not {value!r}"
                )
        check_choice("source", self.source, SOURCES)
        if 2 * self.checks > self.trials:
            raise InputError(
                f"checks = {self.checks} must be at most half of trials = {self.trials}"
            )
        keys = {self.yes_key.lower(), self.no_key.lower()}
        if len(keys) < 2 or not all(map(KEY_PATTERN.fullmatch, keys)):
            raise InputError(
                "yes_key and no_key must differ, and each be one character, Enter, ArrowLeft, "
                "ArrowRight, ArrowUp or ArrowDown"
            )
        address_match = re.fullmatch(r"[\w.-]+:(\d{1,5})", self.tracker)
        if not address_match or not 0 < int(address_match[1]) < 2**16:
            raise InputError(f"tracker must have the form HOST:PORT, not {self.tracker!r}")
        if not isinstance(self.questions, dict):
            raise InputError("questions must be a section, headed [questions]")
        for name, text in self.questions.items():
            is_setting = name in vars(self) and len(str(text).split()) == 1
            if is_setting or not isinstance(text, str) or not text.strip():
                raise InputError(
                    f"under [questions], {name} must be a question in double quotes. "
                    "Settings belong above that line"
                )

    @property
    def image_seconds(self) -> float:
        """The duration of a trial's image with this protocol's `source`."""
        return self.mouse_seconds if self.source == "mouse" else self.seconds

    def get_step_seconds(self, step_kind: str) -> float:
        """Return how long the image of a "trial", "check" or "screening" step is shown."""
        return max(self.image_seconds, 0 if step_kind == "trial" else MIN_MARK_SECONDS)


def format_default_question(attribute: str) -> str:
    """Return the question for an `attribute` that plan.toml does not list."""
    return f"Is the attribute '{attribute}' present?"


def format_protocol(protocol: Protocol) -> str:
    """Return the content of the plan.toml for `protocol`, with a comment on each setting."""

    def format_value(value: str | float) -> str:
        return json.dumps(value, ensure_ascii=False)

    lines = [
        "# Edits apply to new viewers. A viewer who has begun keeps their settings.",
        f"format_version = {FORMAT_VERSION}",
        "",
    ]
    for setting in fields(protocol)[:-1]:
        line = f"{setting.name} = {format_value(getattr(protocol, setting.name))}"
        lines.append(f"{line:27} # {setting.metadata['comment']}")
    lines += ["", "[questions]"]
    lines += [" = ".join(map(format_value, entry)) for entry in protocol.questions.items()]
    return "\n".join([*lines, ""])


def read_protocol(path: Path) -> Protocol:
    """Read and validate a plan.toml.

    Parameters
    ----------
    path : Path

    Returns
    -------
    Protocol
        With the default for each setting that the file omits.

    Raises
    ------
    InputError
        If the file is not TOML, or a setting is unknown or invalid.
    """
    text = read_text(path)
    try:
        settings = tomllib.loads(text)
        check_format_version(settings.pop("format_version", FORMAT_VERSION))
        for name in settings:
            check_choice("setting", name, (setting.name for setting in fields(Protocol)))
        return Protocol(**settings)
    except tomllib.TOMLDecodeError as error:
        hint = 'Text needs "straight quotes", and numbers a decimal point'
        raise InputError(f"{path}: {error}. {hint}") from None
    except InputError as error:
        raise InputError(f"{path}: {error}") from None


def check_format_version(version: object) -> None:
    """Raise InputError unless `version` is `FORMAT_VERSION`."""
    if str(version) != str(FORMAT_VERSION):
        raise InputError(
            f"format_version is {version!r}, but this pgm_gaze reads {FORMAT_VERSION}: "
            "upgrade pgm_gaze"
        )
