"""Open and read users' text files, and locate the cache."""

import gzip
import os
import re
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import IO, Any, cast

import webencodings
from platformdirs import user_cache_path

from pgm_gaze.exceptions import InputError

PathLike = str | os.PathLike[str]

MAX_TEXT_BYTES = 2**29


def get_cache_directory() -> Path:
    """Return the directory that PGM_GAZE_CACHE names, or else the platform's user cache."""
    return Path(os.environ.get("PGM_GAZE_CACHE") or user_cache_path("pgm_gaze"))


def open_file(path: Path, mode: str) -> IO[Any]:
    """Open a file, through gzip if its name ends in .gz.

    Parameters
    ----------
    path : Path
    mode : str
        As for `gzip.open`: "rb", "wt" and so on.

    Returns
    -------
    file object
    """
    return cast(IO[Any], (gzip.open if path.suffix.lower() == ".gz" else open)(path, mode))


def read_text(path: Path, errors: str = "strict") -> str:
    """Read a text file in UTF-8, or in the encoding that its byte-order mark specifies.

    Parameters
    ----------
    path : Path
        Decompressed if its name ends in .gz.
    errors : str
        The decoding error handler, as for `bytes.decode`.

    Returns
    -------
    str

    Raises
    ------
    InputError
        If the file is unreadable, too large, damaged or in another encoding.
    """
    try:
        with open_file(path, "rb") as file:
            content = (
                file.read(MAX_TEXT_BYTES + 1) if path.stat().st_size <= MAX_TEXT_BYTES else None
            )
        if content is None or len(content) > MAX_TEXT_BYTES:
            raise InputError(f"{path} is larger than the limit of {MAX_TEXT_BYTES >> 20} MB")
        return webencodings.decode(content, "utf-8", errors)[0]
    except gzip.BadGzipFile, zlib.error, EOFError:
        raise InputError(f"{path} is truncated, damaged or not gzip") from None
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}") from None
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        is_table = path.name.lower().removesuffix(".gz").endswith((".csv", ".tsv", ".xls"))
        table_advice = " (in a spreadsheet: CSV UTF-8), or as a workbook named .xlsx"
        raise InputError(
            f"{path}, line {line}: the text is not {error.encoding.upper()}. "
            f"Save the file as UTF-8{table_advice if is_table else ' in a text editor'}"
        ) from None


def iterate_lines(text: str) -> Iterator[str]:
    """Split text at CR, LF or CRLF, without copying all of it.

    Parameters
    ----------
    text : str

    Returns
    -------
    iterator of str
        Each line with its terminator.
    """
    return (match[0] for match in re.finditer(r"[^\r\n]*(?:\r\n?|\n)|[^\r\n]+", text))
