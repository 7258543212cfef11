"""Convert user input to validated arrays. Errors begin with the name of the argument."""

import sys
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pgm_gaze._utils.array_types import Floats, Ints
from pgm_gaze.exceptions import InputError

MAX_SCORE = 1e280  # sums of such scores stay finite

type NestedArray = NDArray[Any] | Sequence[Any]  # an array, or nested lists that may be ragged


def is_pandas(value: object, *class_names: str) -> bool:
    """Test for a pandas object without importing pandas, which is slow.

    Parameters
    ----------
    value : object
    *class_names : str
        Such as "Series" or "DataFrame".

    Returns
    -------
    bool
        Whether `value` is an instance of one of these classes.
    """
    return any(isinstance(value, getattr(sys.modules.get("pandas"), c, ())) for c in class_names)


def is_missing(value: object) -> bool:
    """Test for None, NaN or `pandas.NA`."""
    if isinstance(value, float | np.floating):
        return bool(value != value)
    return value is None or value is getattr(sys.modules.get("pandas"), "NA", None)


def count_axes(value: Any) -> int:
    """Count the axes of a possibly ragged array, by descending into the first item of each.

    Parameters
    ----------
    value : scalar, ndarray or nested sequence

    Returns
    -------
    int
    """
    if isinstance(value, list | tuple) or getattr(value, "dtype", None) == np.dtype(object):
        return 1 + (count_axes(value[0]) if len(value) else 0)
    return np.ndim(value)


def convert_numbers(value: object, argument: str) -> NDArray[Any]:
    """Convert to an array of real numbers, or raise InputError.

    Parameters
    ----------
    value : array-like
    argument : str
        The name of `value` in error messages.

    Returns
    -------
    ndarray
        Of a boolean, integer or floating-point dtype. It may share memory with `value`.
    """
    try:
        array = np.asarray(value)
    except ValueError:
        raise InputError(f"{argument} is ragged; expected rows of equal length") from None
    if array.dtype.kind not in "biuf":
        raise InputError(f"{argument} must contain real numbers, not {array.dtype}")
    return array


def convert_scores(
    value: object, argument: str, *, negate: bool = False, copy: bool = True
) -> Floats:
    """Convert to log-potentials, or raise InputError for NaN or a score above `MAX_SCORE`.

    Parameters
    ----------
    value : array-like
    argument : str
        The name of `value` in error messages.
    negate : bool
        Whether `value` holds costs, which are negated scores.
    copy : bool
        If False, the result may share memory with `value`.

    Returns
    -------
    ndarray of float64
        C-contiguous, with the shape of `value`.
    """
    numbers = convert_numbers(value, argument)
    if negate:
        scores = np.asarray(np.subtract(0.0, numbers, dtype=np.float64, order="C"))
    else:
        scores = np.array(numbers, dtype=np.float64, order="C", copy=copy or None)
    if not scores.max(initial=0.0) <= MAX_SCORE:  # also true for NaN
        index = np.argwhere(~(scores <= MAX_SCORE))[0].tolist()
        raise InputError(
            f"{argument}{index or ''} is {numbers[tuple(index)]}: "
            f"use finite numbers, or {'+inf' if negate else '-inf'} to forbid a state"
        )
    return scores


def convert_indices(value: object, argument: str) -> Ints:
    """Convert to integers, or raise InputError for a fraction or NaN.

    Parameters
    ----------
    value : array-like
    argument : str
        The name of `value` in error messages.

    Returns
    -------
    ndarray of int64
        It may share memory with `value`.
    """
    numbers = convert_numbers(value, argument)
    if numbers.dtype.kind == "f":
        is_integer = (numbers == np.floor(numbers)) & (np.abs(numbers) < 2**62)
        if not is_integer.all():
            raise InputError(f"{argument} must contain integers, not {numbers[~is_integer][0]}")
    return numbers.astype(np.int64, copy=False)


def check_shape(array: NDArray[Any], argument: str, *expected_shapes: tuple[int, ...]) -> None:
    """Raise InputError unless an array has one of the expected shapes.

    Parameters
    ----------
    array : ndarray
    argument : str
        The name of `array` in the error message.
    *expected_shapes : tuple of int
    """
    if array.shape not in expected_shapes:
        expected = " or ".join(map(str, dict.fromkeys(expected_shapes)))
        raise InputError(f"{argument} has shape {array.shape}; expected {expected}")
