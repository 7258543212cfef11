"""Errors in the user's input. A command prints one as a single message, and exits with 2."""

from collections.abc import Iterable
from difflib import get_close_matches
from importlib import import_module
from types import ModuleType


class InputError(ValueError):
    """A file, array or option is invalid. The message names its location and the cause."""


class UnsupportedModelError(InputError):
    """The model is valid, but outside the class of models that the solver supports."""


class InfeasibleError(InputError):
    """Every labelling has the score ``-inf`` under the model and its evidence."""


class TimeLimitError(InputError):
    """The time limit expired, and the solver has no partial result.

    Parameters
    ----------
    message : str, optional
        Replaces the default message.
    """

    def __init__(self, message: str = "") -> None:
        super().__init__(message or "the time limit expired: increase it, or use 'auto'")


def check_choice(name: str, value: object, choices: Iterable[str]) -> None:
    """Raise InputError, suggesting the closest match, unless `value` is in `choices`.

    Parameters
    ----------
    name : str
        The parameter's name, for the message.
    value : object
    choices : iterable of str
    """
    choices = list(choices)
    if value not in choices:
        matches = get_close_matches(str(value), choices, n=1)
        hint = f" Did you mean {matches[0]!r}?" if matches else ""
        raise InputError(f"unknown {name} {value!r}.{hint} Choose from: {', '.join(choices)}")


def check_tolerance(tolerance: float) -> None:
    """Raise InputError if `tolerance` is negative or NaN.

    Parameters
    ----------
    tolerance : float
    """
    if not tolerance >= 0:  # NaN fails this too
        raise InputError(f"tolerance must be at least 0, not {tolerance}")


def check_count(name: str, value: object, minimum: int) -> None:
    """Raise InputError unless `value` is an integer from `minimum` to 2**63 - 1.

    Parameters
    ----------
    name : str
        The parameter's name, for the message.
    value : object
    minimum : int
    """
    if not hasattr(value, "__index__") or not minimum <= value.__index__() < 2**63:
        raise InputError(f"{name} must be an integer of at least {minimum}, not {value!r}")


def import_extra(module: str, extra: str) -> ModuleType:
    """Import an optional dependency, or raise InputError with its install command.

    Parameters
    ----------
    module : str
    extra : str
        The extra of pgm_gaze that provides `module`.

    Returns
    -------
    module
    """
    try:
        return import_module(module)
    except ImportError:
        raise InputError(
            f"this feature requires {module}, from the extra '{extra}'. "
            f'In the clone of pgm_gaze, run: pip install ".[{extra}]"'
        ) from None
