"""Write output files atomically, and never over a file that cannot be generated again."""

import os
import shutil
import stat
from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from io import BytesIO
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING

from pgm_gaze.exceptions import InputError
from pgm_gaze.io.text_files import PathLike

if TYPE_CHECKING:
    from numpy.typing import ArrayLike

type OutputPredicate = Callable[[Path], bool]
"""Whether an existing file is an earlier output of the writer that would replace it."""


def check_outputs(
    paths: Iterable[PathLike],
    is_regenerable: OutputPredicate | None = None,
    inputs: Iterable[PathLike | None] = (),
) -> None:
    """Refuse outputs that would replace an input, or data that cannot be generated again.

    Every writer calls this before it replaces a file. A command also calls it before it starts
    its work, to name its inputs and to fail early.

    Parameters
    ----------
    paths : iterable of path-like
        The files to be written.
    is_regenerable : callable, optional
        Recognises earlier outputs of the same writer. By default no file is one.
    inputs : iterable of path-like or None
        The files that the command reads. Links to them are refused too.

    Raises
    ------
    InputError
        If a path is an input, a directory, read-only, or has content that is not regenerable.
    """
    existing_paths = [path for path in map(Path, paths) if path.exists() and not is_stream(path)]
    if not existing_paths:
        return
    input_ids = {_get_file_id(path) for path in inputs if path and os.path.exists(path)}
    for path in existing_paths:
        if _get_file_id(path) in input_ids:
            raise InputError(f"{path} is an input of this command: choose another output path")
        if path.is_dir():
            raise InputError(f"{path} exists already, as a directory: choose another output path")
        status = path.stat()
        if not status.st_mode & stat.S_IWUSR:  # a rename would ignore the file's permissions
            raise InputError(f"{path} is read-only: choose another output path")
        if status.st_size and not (is_regenerable and is_regenerable(path)):
            raise InputError(
                f"{path} exists already and would be lost, as this command cannot generate its "
                "content again: choose another output path, or delete the file"
            )


@contextmanager
def write_directory_atomically(
    directory: PathLike, is_regenerable: OutputPredicate | None = None
) -> Iterator[Path]:
    """Yield a staging directory, whose entries move into `directory` if the block succeeds.

    Parameters
    ----------
    directory : path-like
        Created if it does not exist. Its other entries are left as they are.
    is_regenerable : callable, optional
        As for `check_outputs`. If any entry is refused, none is moved.

    Yields
    ------
    Path
        The empty staging directory.
    """
    directory = Path(directory)
    with _create_staging_directory(directory, directory) as staging_directory:
        yield staging_directory
        names = sorted(path.name for path in staging_directory.iterdir())
        check_outputs([directory / name for name in names], is_regenerable)
        for name in names:
            _move_output(staging_directory / name, directory / name)


@contextmanager
def write_file_atomically(
    path: PathLike, is_regenerable: OutputPredicate | None = None, *, durable: bool = False
) -> Iterator[Path]:
    """Yield a staging path, whose file replaces `path` if the block succeeds.

    Parameters
    ----------
    path : path-like
        The output file. If it is a symbolic link, its target is written.
    is_regenerable : callable, optional
        As for `check_outputs`.
    durable : bool
        Flush the file to the disk first, so that a power failure cannot leave it empty.

    Yields
    ------
    Path
        A path with the same file name as `path`.
    """
    path = Path(path)
    if is_stream(path):
        with _report_errors_as(path):
            yield path
        return
    with _create_staging_directory(path.resolve().parent, path) as staging_directory:
        staged_path = staging_directory / path.name
        yield staged_path
        if durable:
            with staged_path.open("r+b") as file:
                os.fsync(file.fileno())
        check_outputs([path], is_regenerable)
        _move_output(staged_path, path.resolve())


def write_array(path: Path, array: ArrayLike) -> None:
    """Write a .npy file.

    Parameters
    ----------
    path : Path
        A staging path, or a new file in a staging directory.
    array : array-like
    """
    import numpy as np

    buffer = BytesIO()  # np.save to a file loses the error number of a full disk
    np.save(buffer, array, allow_pickle=False)
    with _report_errors_as(path):
        path.write_bytes(buffer.getbuffer())


def lock_output(path: PathLike) -> AbstractContextManager[object]:
    """Exclude other processes while a file is read, updated and written back.

    Parameters
    ----------
    path : path-like
        The file to update. The lock is a hidden file next to it, which is removed on exit.

    Returns
    -------
    context manager
        Waits for the lock on entry.
    """
    from filelock import SoftFileLock

    path = Path(path).resolve()
    return SoftFileLock(path.with_name(f".{path.name}.lock"))


def is_stream(path: Path) -> bool:
    """Test for a device or a pipe, such as /dev/stdout, which is written to and never replaced."""
    return path.exists() and not path.is_file() and not path.is_dir()


def _get_file_id(path: PathLike) -> tuple[int, int]:
    status = os.stat(path)
    return status.st_dev, status.st_ino


@contextmanager
def _create_staging_directory(directory: Path, output_path: Path) -> Iterator[Path]:
    # On the file system of `directory`, so that each move is atomic.
    absolute_directory = directory.resolve()
    ancestor = next(p for p in [absolute_directory, *absolute_directory.parents] if p.exists())
    if not ancestor.is_dir():
        raise InputError(f"cannot write into {directory}: {ancestor} is not a directory")
    with _report_errors_as(output_path, ".partial-"):
        temporary_directory = TemporaryDirectory(prefix=".partial-", dir=ancestor)
    with temporary_directory as name, _report_errors_as(output_path, name, directory):
        yield Path(name)


@contextmanager
def _report_errors_as(
    output_path: Path, staging_name: str = "", directory: Path | None = None
) -> Iterator[None]:
    """Name the output in an OSError that names its staging path or, as on a full disk, no path."""
    try:
        yield
    except OSError as error:
        failed_path = str(error.filename2 or error.filename or "")
        if error.errno and not failed_path:
            error.filename = str(output_path)
        elif staging_name and staging_name in failed_path:
            relative_path = failed_path.partition(staging_name)[2].lstrip(os.sep)
            error.filename = str(directory / relative_path if directory else output_path)
        raise


def _move_output(staged_path: Path, path: Path) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    if path.is_file():  # the replacement is readable by the same users, and no others
        status = path.stat()
        if hasattr(os, "chown"):
            for owner in status.st_uid, -1:  # only root may set the user
                with suppress(PermissionError):
                    os.chown(staged_path, owner, status.st_gid)
        shutil.copystat(path, staged_path)
        staged_path.touch()
    staged_path.replace(path)
