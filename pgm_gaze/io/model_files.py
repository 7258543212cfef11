"""Model files: a zip of arrays and one JSON header. Opening one never runs code."""

import json
import zipfile
from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager
from functools import partial
from importlib.resources import as_file, files
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pgm_gaze.exceptions import InputError
from pgm_gaze.io.model_schema import FORMAT_VERSION, MAX_FORMAT_VERSION
from pgm_gaze.io.outputs import write_file_atomically
from pgm_gaze.io.text_files import PathLike

MAX_MODEL_BYTES = 2**31  # unpacked
IMPORTANCE_KINDS = "importance", "mentions"  # one command fits either

type Header = dict[str, Any]  # parsed JSON
NamedArrays = dict[str, NDArray[Any]]  # a model's learned state, by key


def save_model(
    path: PathLike, kind: str, header: Mapping[str, Any], arrays: Mapping[str, NDArray[Any]]
) -> None:
    """Write a model file atomically.

    Parameters
    ----------
    path : path-like
        An existing file is replaced only if it is a model of the same kind.
    kind : str
        A key of `model_schema.PARAMETERS`.
    header : mapping
        Values that JSON can represent, or numpy scalars and arrays.
    arrays : mapping from str to ndarray
    """
    complete_header = {
        "format_version": FORMAT_VERSION,
        "kind": kind,
        "arrays": list(arrays),
        **header,
    }
    text = json.dumps(
        complete_header, default=lambda value: value.tolist()
    )  # numpy's numbers and arrays
    with (
        write_file_atomically(path, partial(is_model_file, kind), durable=True) as staged_path,
        staged_path.open("wb") as file,
    ):
        members: dict[str, Any] = {"header": np.frombuffer(text.encode(), np.uint8), **arrays}
        np.savez_compressed(file, **members)


def is_model_file(kind: str, path: PathLike) -> bool:
    """Test whether a file is a readable model that the command which fits `kind` could write.

    Parameters
    ----------
    kind : str
    path : path-like

    Returns
    -------
    bool
    """
    try:
        with open_model(path, *(IMPORTANCE_KINDS if kind in IMPORTANCE_KINDS else [kind])):
            return True
    except InputError:
        return False


@contextmanager
def open_model(path: PathLike, *kinds: str) -> Iterator[tuple[Header, Mapping[str, NDArray[Any]]]]:
    """Open and validate a model file.

    Parameters
    ----------
    path : path-like
    *kinds : str
        The accepted kinds of model.

    Yields
    ------
    header : dict
    arrays : mapping from str to ndarray
        Readable inside the block only.

    Raises
    ------
    InputError
        If the file is of another kind or a newer format, or is damaged. Any other exception in the
        block, such as a missing key, is reported as damage too.
    """
    try:
        with open(path, "rb") as file, np.lib.npyio.NpzFile(file, allow_pickle=False) as arrays:
            if (
                arrays.zip
                and sum(member.file_size for member in arrays.zip.filelist) > MAX_MODEL_BYTES
            ):
                raise InputError(
                    f"{path} unpacks to more than the limit of {MAX_MODEL_BYTES >> 30} GB"
                )
            if arrays.zip and arrays.zip.testzip():  # also members that stay unread
                raise zipfile.BadZipFile
            header = json.loads(arrays["header"].tobytes())
            if header["format_version"] > MAX_FORMAT_VERSION:
                raise InputError(
                    f"{path} has format version {header['format_version']}, and this pgm_gaze "
                    f"reads up to {MAX_FORMAT_VERSION}: upgrade it"
                )
            if header["kind"] not in kinds:
                raise InputError(
                    f"{path} holds a model of kind {header['kind']!r}, not {kinds[0]!r}"
                )
            if not set(header.get("arrays", ())) <= set(arrays):
                raise zipfile.BadZipFile
            yield header, arrays
    except InputError:
        raise
    except Exception as error:  # a flipped bit can raise anything in zip, zlib, numpy or JSON
        if isinstance(error, OSError) and error.filename:
            raise InputError(f"cannot read {path}: {error.strerror}") from None
        raise InputError(f"{path} is not a pgm_gaze model file, or it is damaged") from error


@contextmanager
def resolve_model_path(
    path: PathLike, family: str, bundled_names: Collection[str]
) -> Iterator[PathLike]:
    """Resolve the name of a bundled model to its file.

    Parameters
    ----------
    path : path-like
    family : str
        The prefix of the bundled files, such as "fixation".
    bundled_names : collection of str

    Yields
    ------
    path-like
        The bundled file if `path` is in `bundled_names`, else `path`.
    """
    if isinstance(path, str) and path in bundled_names:
        with as_file(files("pgm_gaze.models") / f"{family}-{path}.npz") as file:
            yield file
    else:
        yield path


def select_arrays(arrays: Mapping[str, NDArray[Any]], component: str) -> NamedArrays:
    """Select the arrays that are stored under the keys "component/name".

    Parameters
    ----------
    arrays : mapping from str to ndarray
    component : str

    Returns
    -------
    dict
        The arrays by name, without the prefix.
    """
    prefix = f"{component}/"
    return {key.removeprefix(prefix): arrays[key] for key in arrays if key.startswith(prefix)}
