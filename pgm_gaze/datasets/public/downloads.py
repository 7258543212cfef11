"""Download public data sets into the cache, atomically."""

import sys
import zipfile
import zlib
from collections.abc import Callable
from fnmatch import fnmatch
from pathlib import Path
from typing import NamedTuple

from pgm_gaze._utils.progress import log_note
from pgm_gaze.datasets.public.abstract_scenes import (
    LAYOUT_FILE,
    SENTENCE_DIRECTORY,
    SPRITE_DIRECTORY,
    read_abstract_scenes,
)
from pgm_gaze.exceptions import InputError, check_choice
from pgm_gaze.io.outputs import write_directory_atomically
from pgm_gaze.io.text_files import PathLike, get_cache_directory

MAX_UNPACKED_BYTES = 2**31


class DataSet(NamedTuple):
    """Where to download a data set, and how to extract and validate it."""

    urls: list[str]  # tried in order
    marker: str  # a file in the data set's root, at any depth of the archive
    patterns: list[str]  # of the files to extract
    validate: Callable[[Path], object]  # raises InputError if the directory is unreadable


DATA_SETS = {
    "abstract-scenes": DataSet(
        [
            "https://vision.ece.vt.edu/clipart/dataset/AbstractScenes_v1.1.zip",
            "https://download.microsoft.com/download/4/5/D/45D1BBFC-7944-4AC5-AED2-1A35D85662D7/"
            "AbstractScenes_v1.1.zip",
        ],
        LAYOUT_FILE,
        ["*.txt", f"{SENTENCE_DIRECTORY}/*.txt", f"{SPRITE_DIRECTORY}/*.png"],
        read_abstract_scenes,
    ),
}


def locate_dataset(data: PathLike) -> Path:
    """Resolve the argument DATA of a command to a directory.

    Parameters
    ----------
    data : path-like
        A directory or, if none of that name exists, the name of a fetched data set.

    Returns
    -------
    Path
    """
    path = Path(data)
    if not path.exists() and str(data) in DATA_SETS:
        path = get_cache_directory() / path
        if not path.exists():
            raise InputError(f"{data} has not been downloaded: run 'pgm-gaze data fetch {data}'")
    if not path.is_dir():
        hint = (
            "is a file: specify the directory that contains it"
            if path.exists()
            else "does not exist"
        )
        raise InputError(f"{path} {hint}")
    return path


def fetch_dataset(name: str, url: str | None = None) -> Path:
    """Download a data set, unless it is in the cache.

    Parameters
    ----------
    name : str
        A key of `DATA_SETS`.
    url : str, optional
        A mirror of the published archive.

    Returns
    -------
    Path
        The data set's directory.
    """
    check_choice("data set", name, DATA_SETS)
    data_set, target = DATA_SETS[name], get_cache_directory() / name
    errors = []
    for address in [url] if url else data_set.urls:
        if target.exists():
            break
        try:
            with write_directory_atomically(target.parent) as staging_directory:
                archive = _download_archive(address, staging_directory)
                _extract_archive(archive, data_set, staging_directory / name)
                archive.unlink()
                data_set.validate(staging_directory / name)
        except (OSError, ValueError, zipfile.BadZipFile, zlib.error) as error:
            errors.append(f"{address}: {_describe_error(error)}")
    if not target.exists():  # a concurrent process may have created it
        raise InputError(f"could not fetch {name}, and kept nothing of it. {'; '.join(errors)}")
    return target


def _download_archive(url: str, directory: Path) -> Path:
    import pooch

    log_note(f"downloading {url}")
    pooch.get_logger().setLevel("WARNING")
    # The authors publish no checksum. The archive's own checksums detect damage instead.
    return Path(
        pooch.retrieve(url, None, "archive.zip", directory, progressbar=sys.stderr.isatty())
    )


def _extract_archive(path: Path, data_set: DataSet, directory: Path) -> None:
    with zipfile.ZipFile(path) as archive:
        markers = [name for name in archive.namelist() if Path(name).name == data_set.marker]
        if not markers:
            raise InputError(f"the archive holds no {data_set.marker}")
        prefix = min(markers, key=len).removesuffix(data_set.marker)
        members = [member for member in archive.infolist() if member.filename.startswith(prefix)]
        for member in members:
            member.filename = member.filename.removeprefix(prefix)
        members = [
            member
            for member in members
            for pattern in data_set.patterns
            if fnmatch(member.filename, pattern)
            and member.filename.count("/") == pattern.count("/")
        ]
        if sum(member.file_size for member in members) > MAX_UNPACKED_BYTES:
            raise InputError(f"the archive unpacks to more than {MAX_UNPACKED_BYTES >> 30} GB")
        archive.extractall(directory, members)


def _describe_error(error: Exception) -> str:
    import requests

    if isinstance(error, requests.exceptions.ChunkedEncodingError):
        return "the download was cut short"
    if isinstance(error, zipfile.BadZipFile | zlib.error):
        return "the download is truncated, damaged or not a zip archive"
    return str(error)
