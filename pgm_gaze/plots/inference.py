"""Plot the running time of solvers against their error."""

import pandas as pd
from matplotlib import colormaps
from matplotlib.figure import Figure

MARKERS = "osD^vP*X"
MIN_ERROR = 1e-6  # smaller errors are drawn at this value, since the axis is logarithmic


def plot_time_against_error(runs: pd.DataFrame, error_label: str, title: str) -> Figure:
    """Draw a marker for each solver on each model.

    Parameters
    ----------
    runs : pandas.DataFrame
        Has the columns `solver`, `seconds` and `error`. Rows whose `error` is NaN are omitted.
    error_label : str
        The label of the vertical axis.
    title : str

    Returns
    -------
    matplotlib.figure.Figure
    """
    figure = Figure(figsize=(8.5, 5), layout="constrained")
    axes = figure.subplots()
    for index, (solver, solver_runs) in enumerate(runs.groupby("solver", sort=False)):
        scored_runs = solver_runs.dropna(subset="error")
        axes.scatter(
            scored_runs["seconds"],
            scored_runs["error"].clip(lower=MIN_ERROR),
            label=solver,
            marker=MARKERS[index % len(MARKERS)],
            color=colormaps["tab10"](index % 10),
            alpha=0.75,
        )
    axes.set(xscale="log", yscale="log", title=title, xlabel="seconds")
    axes.set(ylabel=f"{error_label} (the lowest line: {MIN_ERROR:g} or less)")
    axes.grid(alpha=0.3)
    figure.legend(loc="outside right upper")
    return figure
