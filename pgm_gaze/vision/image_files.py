"""Find image files in directories, match names to them, and name their outputs."""

import os
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path, PurePath, PureWindowsPath

from pgm_gaze._utils.progress import log_note_once
from pgm_gaze.exceptions import InputError
from pgm_gaze.io.text_files import PathLike

SUFFIXES = {".jpg", ".jpeg", ".jpe", ".jfif", ".png", ".apng", ".bmp", ".gif", ".tif", ".tiff"}
SUFFIXES |= {".webp", ".avif", ".ppm", ".pgm", ".pbm", ".pnm"}
UNSUPPORTED_SUFFIXES = {".heic", ".heif", ".hif", ".jxl", ".jp2", ".svg", ".psd", ".tga", ".pcx"}
UNSUPPORTED_SUFFIXES |= {".dng", ".cr2", ".cr3", ".nef", ".arw", ".orf", ".raf", ".exr", ".dcm"}


def list_image_files(paths: Iterable[PathLike]) -> list[Path]:
    """Expand each directory in `paths` into the image files below it, sorted by path.

    Symbolic links are followed and hidden entries are skipped. A note names any images in
    unsupported formats.

    Parameters
    ----------
    paths : iterable of path-like
        Files and directories.

    Returns
    -------
    list of Path
        Without duplicates.
    """
    image_paths = []
    for path in map(Path, paths):
        if not path.is_dir():
            image_paths.append(path)
            continue
        files = list(walk_files(path))
        supported = [file for file in files if file.suffix.lower() in SUFFIXES]
        if unsupported := [file for file in files if file.suffix.lower() in UNSUPPORTED_SUFFIXES]:
            message = (
                f"{path} has {len(unsupported):,} images in unsupported formats, such as "
                f"{unsupported[0].name}: convert them to JPEG or PNG to use them"
            )
            if not supported:
                raise InputError(message)
            log_note_once(message)
        if not supported:
            raise InputError(f"{path} contains no images")
        image_paths += supported
    return list(dict.fromkeys(image_paths))


def walk_files(directory: Path, ancestors: frozenset[Path] = frozenset()) -> Iterator[Path]:
    """List the files below a directory recursively, following symbolic links.

    Parameters
    ----------
    directory : Path
    ancestors : frozenset of Path
        The resolved directories on the recursion stack.

    Yields
    ------
    Path
        In sorted order, without hidden files and directories.
    """
    target = directory.resolve()
    if target in ancestors:  # a cycle of symbolic links
        return
    for path in sorted(directory.glob("[!.]*")):
        if path.is_dir():
            yield from walk_files(path, ancestors | {target})
        else:
            yield path


def index_images_by_name(directory: Path) -> dict[str, Path]:
    """Index the image files below a directory.

    Parameters
    ----------
    directory : Path

    Returns
    -------
    dict of str to Path
        The key is the path relative to `directory`, with forward slashes.
    """
    return {file.relative_to(directory).as_posix(): file for file in list_image_files([directory])}


def match_images(names: Iterable[str], directory: Path) -> dict[str, Path]:
    """Find the file in `directory` that each name refers to.

    The file name must match exactly, or else without case, or else without its suffix. Where both
    the name and the file have parent directories, those must agree.

    Parameters
    ----------
    names : iterable of str
        File names or paths, with either kind of slash.
    directory : Path

    Returns
    -------
    dict
        The file for each name that has one.

    Raises
    ------
    InputError
        If a name matches several files equally well.
    """
    lookups: list[dict[str, list[PurePath]]] = [defaultdict(list) for _ in range(3)]
    for file in list_image_files([directory]):
        file_name = unicodedata.normalize("NFC", file.name)
        keys = file_name, file_name.lower(), PurePath(file_name).stem.lower()
        for lookup, key in zip(lookups, keys, strict=True):
            lookup[key].append(file.relative_to(directory))
    matches = {}
    for name in names:
        path = PureWindowsPath(unicodedata.normalize("NFC", name))  # it takes both slashes
        keys = path.name, path.name.lower(), path.name.lower()
        for lookup, key in zip(lookups, keys, strict=True):
            candidates = select_by_parents(path, lookup.get(key, []))
            if len(candidates) > 1:
                first, second = (candidate.as_posix() for candidate in candidates[:2])
                raise InputError(
                    f"the image {name!r} could be {directory / first} or {directory / second}: "
                    f"name it by its full path below {directory}, as in {first!r}"
                )
            if candidates:
                matches[name] = directory / candidates[0]
                break
    return matches


def select_by_parents[Candidate: PurePath](
    path: PurePath, candidates: Iterable[Candidate]
) -> list[Candidate]:
    """Select the candidates whose parent directories match those of a path best.

    Parameters
    ----------
    path : PurePath
    candidates : iterable of PurePath
        Relative paths. Their parents are compared from the innermost, ignoring case.

    Returns
    -------
    list of PurePath
        Empty if all candidates conflict with `path`, and several if they tie.
    """

    def list_parents(child: PurePath) -> list[str]:
        return [unicodedata.normalize("NFC", part).lower() for part in child.parent.parts[::-1]]

    expected, ranks = list_parents(path), {}
    for candidate in candidates:
        parents = list_parents(candidate)
        depth = min(len(parents), len(expected))
        if parents[:depth] == expected[:depth]:
            ranks[candidate] = depth, parents == expected, candidate.parts == path.parts
    return [candidate for candidate, rank in ranks.items() if rank == max(ranks.values())]


def get_output_stems(image_paths: Sequence[PathLike], suffixes: Sequence[str]) -> list[str]:
    """Choose a distinct relative path, without a suffix, for each image's outputs.

    It is the image's stem. Images that share a stem keep their directories below the common
    ancestor of all images, and if those are equal too, their suffixes.

    Parameters
    ----------
    image_paths : sequence of path-like
    suffixes : sequence of str
        What the caller appends to each stem.

    Returns
    -------
    list of str
    """
    paths = [Path(os.path.abspath(path)) for path in image_paths]
    ancestor = os.path.commonpath([path.parent for path in paths])
    relative_paths = [path.relative_to(ancestor) for path in paths]
    stems = [path.stem for path in paths]
    for longer_stems in [path.with_suffix("") for path in relative_paths], relative_paths:
        counts = Counter(stem.casefold() for stem in stems)  # many file systems ignore case
        stems = [
            longer.as_posix() if counts[stem.casefold()] > 1 else stem
            for stem, longer in zip(stems, longer_stems, strict=True)
        ]
    sources: dict[str, PathLike] = {}
    for image_path, stem in zip(image_paths, stems, strict=True):
        for name in (stem + suffix for suffix in suffixes):
            if (other := sources.setdefault(name.casefold(), image_path)) is not image_path:
                raise InputError(f"{other} and {image_path} would both write {name}: rename one")
    return stems
