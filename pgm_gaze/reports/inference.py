"""Print the table of the solver comparison."""

import pandas as pd

from pgm_gaze.reports.printing import print_table

ERROR_TOLERANCE = 1e-6


def print_solver_summary(runs: pd.DataFrame) -> None:
    """Print each solver's counts of results, its mean error and its median time.

    Parameters
    ----------
    runs : pandas.DataFrame
        A row for each solver and model, with the columns `solver`, `answered`, `exact`, `error`
        (NaN where unknown) and `seconds`.
    """
    rows = []
    for solver, solver_runs in runs.groupby("solver", sort=False):
        answered = solver_runs[solver_runs["answered"]]
        errors = answered["error"].dropna()
        counts = len(answered), answered["exact"].sum(), (errors < ERROR_TOLERANCE).sum()
        mean_error = f"{round(errors.mean(), 6):.3g}" if len(errors) else "-"
        median_time = f"{1e3 * answered['seconds'].median():.2f}" if len(answered) else "-"
        rows.append([str(solver), *map(str, counts), mean_error, median_time])
    print_table(["Solver", "Answered", "Proved", "No error", "Mean error", "Median ms"], rows)
