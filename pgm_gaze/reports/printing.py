"""Print tables, intervals and JSON on standard output."""

import json
import math
from collections.abc import Iterable, Sequence

import click


def format_interval(
    value: float, interval: Sequence[float] | None, format_spec: str, scale: int = 1
) -> str:
    """Format an estimate with its confidence interval.

    Parameters
    ----------
    value : float
    interval : pair of float, or None
    format_spec : str
        As for `format`.
    scale : int
        A factor for all numbers, such as 100 for percentages.

    Returns
    -------
    str

    Examples
    --------
    >>> format_interval(0.5, [0.25, 0.75], ".1f", 100)
    '50.0 [25.0, 75.0]'
    """
    bounds = ", ".join(f"{bound * scale:{format_spec}}" for bound in interval or [])
    return f"{value * scale:{format_spec}}" + f" [{bounds}]" * bool(bounds)


def replace_nonfinite(value: float) -> float | None:
    """Replace infinity and NaN, which JSON cannot represent.

    Parameters
    ----------
    value : float

    Returns
    -------
    float or None
    """
    return value if math.isfinite(value) else None


def print_synthetic_notice(is_synthetic: bool, real_data: str) -> None:
    """Warn that scores come from synthetic data.

    Parameters
    ----------
    is_synthetic : bool
        If false, nothing is printed.
    real_data : str
        The value of --data to suggest.
    """
    if is_synthetic:
        click.echo(
            "This data is SYNTHETIC: the scores show that the pipeline works, and nothing about "
            f"people.\nFor real ones, give --data {real_data}.\n"
        )


def print_json(result: object) -> None:
    """Print one JSON value.

    Parameters
    ----------
    result : object
        Must contain no infinity or NaN.
    """
    click.echo(json.dumps(result, indent=2, allow_nan=False))


def print_table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> None:
    """Print a Markdown table, with all columns but the first aligned right.

    Parameters
    ----------
    header : sequence of str
    rows : iterable of sequence of str
    """
    from tabulate import tabulate

    alignment = ["left"] + ["right"] * (len(header) - 1)
    table = tabulate(list(rows), header, "github", disable_numparse=True, colalign=alignment)
    click.echo(f"\n{table}\n")
