"""Resolve an observed value, which is a state's name or its index, to the index."""

from collections.abc import Hashable, Sequence
from numbers import Real

import numpy as np

from pgm_gaze.exceptions import InputError
from pgm_gaze.graph.checks import is_missing

UNOBSERVED = -1
BOOLEAN_NAMES = {"true": 1, "yes": 1, "t": 1, "y": 1, "false": 0, "no": 0, "f": 0, "n": 0}


def resolve_state(
    variable: Hashable, state: object, names: Sequence[Hashable], is_labelling: bool
) -> int:
    """Resolve an observed value to a state index.

    Parameters
    ----------
    variable : hashable
        The variable's name, for error messages.
    state : object
        A name; a number or a boolean that a name parses to, as 1 for "1" and True for "TRUE";
        an index, if that is unambiguous; or NaN or None.
    names : sequence
        The names of the variable's states. Empty if it has none.
    is_labelling : bool
        Whether -1 means unobserved, where no state has that name.

    Returns
    -------
    int
        The state index, which is not checked against the cardinality, or UNOBSERVED.
    """
    if isinstance(state, np.generic | np.ndarray) and not state.ndim:
        state = state.item()
    if is_missing(state):
        return UNOBSERVED
    if not isinstance(state, np.ndarray) and state in (names := list(names)):
        return names.index(state)
    if isinstance(state, Real):
        numbers: list[object] = [_parse_number(name) for name in names]
        if numbers.count(state) == 1:
            return numbers.index(state)
        if is_labelling and state == UNOBSERVED:
            return UNOBSERVED
        booleans = _parse_booleans(names)
        if isinstance(state, bool) and booleans:
            return booleans.index(state)
        is_ambiguous = any(number is not None for number in numbers) or booleans == [1, 0]
        is_ambiguous |= isinstance(state, bool) and bool(names)
        if not is_ambiguous and 0 <= float(state) < 2**62 and float(state).is_integer():
            return int(float(state))
    expected = f"; use one of the names {list(names)}" if len(names) else ""
    raise InputError(f"evidence: {state!r} is not a state of variable {variable!r}{expected}")


def check_indices_unambiguous(names: Sequence[Hashable], variable: Hashable) -> None:
    """Refuse to drop state `names` that integer or boolean evidence would have matched."""
    numbers = [_parse_number(name) for name in names]
    values = numbers if any(number is not None for number in numbers) else _parse_booleans(names)
    if any(value not in (None, index) for index, value in enumerate(values)):
        raise InputError(
            f"the graphs name the states of variable {variable!r} differently, and in a batch the "
            f"names {list(names)} would be confused with indices. Use the same names in each graph"
        )


def _parse_number(name: Hashable) -> float | None:
    try:
        return float(name)  # type: ignore[arg-type]
    except TypeError, ValueError:
        return None


def _parse_booleans(names: Sequence[Hashable]) -> list[int | None]:
    """Return the truth values of two names such as "TRUE" and "FALSE", or else an empty list."""
    values = [BOOLEAN_NAMES.get(str(name).casefold()) for name in names]
    return values if values in ([0, 1], [1, 0]) else []
