"""The error handling and the options that all commands share."""

import atexit
import gc
import io
import os
import re
import signal
import sys
import threading
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import partial, wraps
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from pgm_gaze.exceptions import InputError

if TYPE_CHECKING:
    from sklearn.base import BaseEstimator

type Decorator = Callable[[Callable[..., None]], Callable[..., None]]

FILE = click.Path(dir_okay=False, path_type=Path)
DIRECTORY = click.Path(exists=True, file_okay=False, path_type=Path)
POSITIVE = click.FloatRange(0, 1e9, min_open=True)


class CommandError(click.ClickException):
    """An error that click prints as one message, with exit status 2."""

    exit_code = 2


@contextmanager
def _exit_on_sigterm() -> Iterator[None]:
    """Raise SystemExit on SIGTERM, whose default action would leave temporary files behind."""
    if threading.current_thread() is not threading.main_thread():
        yield
        return
    previous_handler = signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
    try:
        yield
    finally:
        signal.signal(signal.SIGTERM, previous_handler)


class Command(click.Command):
    """A command that reports invalid input as one message, with exit status 2."""

    def __init__(self, *args: Any, **options: Any) -> None:
        options["context_settings"] = {"show_default": True, "help_option_names": ["-h", "--help"]}
        super().__init__(*args, **options)

    def main(self, *args: Any, **options: Any) -> Any:
        # Garbage collection of the libraries' objects, at import and exit, slows a short run.
        gc.set_threshold(200_000)
        atexit.register(gc.freeze)
        return super().main(*args, **options)

    def invoke(self, ctx: click.Context) -> object:
        if isinstance(sys.stdout, io.TextIOWrapper):  # escape characters that it cannot encode
            sys.stdout.reconfigure(errors="backslashreplace")
        try:
            with _exit_on_sigterm():
                return super().invoke(ctx)
        except InputError as error:
            raise CommandError(str(error)) from None
        except MemoryError:
            raise CommandError("out of memory for this input") from None
        except BrokenPipeError:
            raise
        except OSError as error:
            raise CommandError(f"{error.filename or 'a file'}: {error.strerror or error}") from None


class Group(Command, click.Group):
    """A group whose subcommands are of the class `Command`."""

    command_class = Command
    group_class = type


def combine_options(*decorators: Decorator) -> Decorator:
    """Combine click options into one decorator.

    Parameters
    ----------
    *decorators : callable
        In the order in which --help lists them.

    Returns
    -------
    callable
    """

    def apply_decorators(function: Callable[..., None]) -> Callable[..., None]:
        for decorator in reversed(decorators):
            function = decorator(function)
        return function

    return apply_decorators


def make_output_option(metavar: str, description: str, is_directory: bool = False) -> Decorator:
    """Create the required option -o/--out, whose value is a Path.

    Parameters
    ----------
    metavar : str
        "CSV" and "PNG" also validate the file's suffix.
    description : str
        The help text.
    is_directory : bool

    Returns
    -------
    callable
        The option's decorator.
    """

    def parse_path(context: click.Context, option: click.Parameter, text: str) -> Path:
        if not is_directory and text.endswith(("/", os.sep)):
            raise click.BadParameter(f"{text!r} is a directory: specify a file")
        if metavar == "CSV" and text.lower().endswith((".xls", ".xlsx", ".xlsm", ".ods")):
            raise click.BadParameter("tables are written as CSV, so end the name in .csv")
        if metavar == "PNG" and Path(text).suffix.lower() not in ("", ".png"):
            raise click.BadParameter("the output is a PNG image, so end the name in .png")
        return Path(text)

    path_type = click.Path(file_okay=not is_directory, dir_okay=is_directory)
    return click.option(
        "-o",
        "--out",
        type=path_type,
        callback=parse_path,
        required=True,
        metavar=metavar,
        help=description,
    )


json_option = click.option("--json", "as_json", is_flag=True, help="Print one JSON object.")
seed_option = click.option(
    "--seed", type=click.IntRange(0, 2**32 - 1), default=0, help="The random seed."
)
figures_option = click.option(
    "-o",
    "--out",
    type=click.Path(file_okay=False, path_type=Path),
    help="The output directory for figures.",
)
inference_option = click.option(
    "--inference", metavar="NAME", help="The MAP solver.  [default: the model's, usually icm]"
)
marginals_option = click.option(
    "--marginals",
    metavar="NAME",
    help="The solver for marginals.  [default: the model's, usually bp]",
)


def add_parallel_options(command: Callable[..., None]) -> Callable[..., None]:
    """Add --jobs and --scheduler to a command, and run it inside `parallel`.

    Parameters
    ----------
    command : callable
        The command's function, which receives neither option.

    Returns
    -------
    callable
    """

    @click.option("--jobs", default=1, metavar="N", help="Worker processes; -1 is one per core.")
    @click.option(
        "--scheduler", metavar="ADDRESS", help="A Dask scheduler; requires the extra 'cluster'."
    )
    @wraps(command)
    def run_with_workers(jobs: int, scheduler: str | None, **options: object) -> None:
        from pgm_gaze._utils.parallel import parallel

        with parallel(jobs, scheduler):
            command(**options)

    return run_with_workers


def apply_options[Model: BaseEstimator](model: Model, options: Mapping[str, object]) -> Model:
    """Set a model's parameters and validate its solvers, before any data is read.

    Parameters
    ----------
    model : estimator
    options : mapping
        Parameter values by name. None leaves a parameter unchanged.

    Returns
    -------
    estimator
        `model`, modified in place.
    """
    from pgm_gaze.inference.registry import check_solvers

    model.set_params(**{name: value for name, value in options.items() if value is not None})
    check_solvers(model)
    return model


def parse_solver_list(task: str, text: str) -> list[str]:
    """Parse and validate comma-separated solver names.

    Parameters
    ----------
    task : {"map", "marginals"}
    text : str

    Returns
    -------
    list of str
        The names, without duplicates.
    """
    from pgm_gaze.inference.registry import resolve_solver

    names = list(dict.fromkeys(name.strip() for name in text.split(",")))
    for name in names:
        resolve_solver(task, name)
    return names


def check_model_output(path: Path, kind: str, inputs: Iterable[Path | None]) -> None:
    """Apply `check_outputs` to a model file, before the model is fitted.

    Parameters
    ----------
    path : Path
    kind : str
        As for `save_model`.
    inputs : iterable of Path or None
        The files that the command reads.
    """
    from pgm_gaze.io.model_files import is_model_file
    from pgm_gaze.io.outputs import check_outputs

    check_outputs([path], partial(is_model_file, kind), inputs)


def check_table_output(path: Path, columns: Sequence[str], inputs: Iterable[Path | None]) -> None:
    """Apply `check_outputs` to a table, before its rows are computed.

    Parameters
    ----------
    path : Path
    columns : sequence of str
        The table's header.
    inputs : iterable of Path or None
        The files that the command reads.
    """
    from pgm_gaze.datasets.directories import check_table_name
    from pgm_gaze.io.outputs import check_outputs
    from pgm_gaze.io.table_writing import has_header

    check_outputs([path], partial(has_header, columns), inputs)
    check_table_name(path)


def make_file_stem(index: int, name: str) -> str:
    """Build a safe file stem from a user-defined name.

    Parameters
    ----------
    index : int
        A prefix that distinguishes names with the same sanitized form.
    name : str

    Returns
    -------
    str

    Examples
    --------
    >>> make_file_stem(3, "open/closed toe")
    '3_open_closed_toe'
    """
    return f"{index}_" + re.sub(r"\W+", "_", name)[:60]
