"""PNG outputs. Each records its command, so that a rerun replaces only that command's figures."""

import struct
import zlib
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import partial
from io import BytesIO
from pathlib import Path
from typing import TYPE_CHECKING, Protocol

import numpy as np

from pgm_gaze.exceptions import InputError
from pgm_gaze.io.outputs import check_outputs, write_directory_atomically, write_file_atomically
from pgm_gaze.io.text_files import PathLike

if TYPE_CHECKING:
    from matplotlib.figure import Figure
    from numpy.typing import NDArray

type Drawing = Figure | NDArray[np.uint8]

HEADER_BYTES = 33  # the signature and the IHDR chunk, which must come first
SOURCE_PREFIX = b"tEXtSource\0pgm_gaze "


def write_png(path: PathLike, drawing: Drawing, command: str, dpi: int | None = None) -> None:
    """Write a figure or an array as a PNG file.

    Parameters
    ----------
    path : path-like
        An existing file is replaced only if `command` wrote it and it is unedited.
    drawing : matplotlib Figure, or uint8 array of shape (height, width[, 3])
    command : str
        The name of the command, such as "gaze show".
    dpi : int, optional
        The resolution of a Figure.
    """
    content = _encode_png(drawing, dpi)
    header, body = content[:HEADER_BYTES], content[HEADER_BYTES:]
    with write_file_atomically(path, partial(is_png_from, command)) as staged_path:
        staged_path.write_bytes(header + _build_source_chunk(command, body) + body)


def is_png_from(command: str, path: Path) -> bool:
    """Test whether a file is an unedited PNG that `write_png` wrote for `command`.

    Parameters
    ----------
    command : str
    path : Path

    Returns
    -------
    bool
    """
    chunk_size = len(_build_source_chunk(command, b""))
    with path.open("rb") as file:
        chunk = file.read(HEADER_BYTES + chunk_size)[HEADER_BYTES:]
        return SOURCE_PREFIX in chunk and chunk == _build_source_chunk(command, file.read())


class FigureWriter(Protocol):
    """Writes one figure of a set under a file name. See `write_figure_set`."""

    def __call__(self, name: str, drawing: Drawing, dpi: int | None = None) -> None: ...


@contextmanager
def write_figure_set(directory: Path, command: str) -> Iterator[FigureWriter]:
    """Replace the figures that an earlier run of `command` left in `directory`.

    Parameters
    ----------
    directory : Path
    command : str
        As for `write_png`. Files from other commands, and edited figures, stay.

    Yields
    ------
    callable
        `write_figure(name, drawing, dpi=None)`. The figures appear when the block succeeds.
    """
    is_regenerable = partial(is_png_from, command)
    with write_directory_atomically(directory, is_regenerable) as staging_directory:

        def write_figure(name: str, drawing: Drawing, dpi: int | None = None) -> None:
            write_png(staging_directory / name, drawing, command, dpi)

        yield write_figure
        names = {path.name for path in staging_directory.iterdir()}
    for path in directory.glob("*.png"):
        with suppress(InputError):
            if path.name not in names and path.is_file() and is_regenerable(path):
                check_outputs([path], is_regenerable)  # a read-only figure stays
                path.unlink()


def _encode_png(drawing: Drawing, dpi: int | None) -> bytes:
    if isinstance(drawing, np.ndarray):
        import cv2  # it compresses twice as fast as Pillow

        pixels = cv2.cvtColor(drawing, cv2.COLOR_RGB2BGR) if drawing.ndim == 3 else drawing
        return cv2.imencode(".png", pixels)[1].tobytes()
    buffer = BytesIO()
    drawing.savefig(buffer, format="png", dpi=dpi or "figure")
    return buffer.getvalue()


def _build_source_chunk(command: str, body: bytes) -> bytes:
    """Build the text chunk. It has a checksum of `body`, since an image editor may preserve it."""
    chunk = SOURCE_PREFIX + f"{command} {zlib.crc32(body):08x}".encode("ascii")
    return struct.pack(">I", len(chunk) - 4) + chunk + struct.pack(">I", zlib.crc32(chunk))
