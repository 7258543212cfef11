"""Convert eye trackers' exports to the fixation table."""

import os
import re
from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from pgm_gaze._utils.progress import log_note, track_progress
from pgm_gaze.exceptions import InputError
from pgm_gaze.gaze import fixation_table
from pgm_gaze.gaze.exports.dispatch import group_exports, read_export
from pgm_gaze.gaze.exports.formats import TABLE
from pgm_gaze.gaze.joining import join_trials
from pgm_gaze.gaze.options import ConversionOptions
from pgm_gaze.gaze.recording import Export, Recording, Trials
from pgm_gaze.gaze.trial_log import apply_trial_log, read_trial_log
from pgm_gaze.gaze.validity import count_exclusions, find_exclusions
from pgm_gaze.io.text_files import PathLike

DEFAULT_FILE_STEM = re.compile(
    r"(fixations|gaze_positions)(_on_surface.*)?|gaze|events|data export", re.IGNORECASE
)


class Conversion(NamedTuple):
    """The result of `convert_gaze`.

    Attributes
    ----------
    fixations : DataFrame
        The fixation table.
    counts : DataFrame
        For each export: its `file` and `format`, and the fixations `read`, `kept` and left out.
    """

    fixations: pd.DataFrame
    counts: pd.DataFrame


def convert_gaze(exports: PathLike | Sequence[PathLike], **options: Any) -> Conversion:
    """Convert eye trackers' exports to one fixation table, in image pixels.

    Parameters
    ----------
    exports : path-like or sequence of path-like
    **options
        Those of ``pgm-gaze gaze convert``, with underscores: `screen`, `camera`, `image`, `images`,
        `placement`, `trials`, `viewer`, `columns` (a dict from role to name), `units`, `origin`,
        `time_unit`, `dispersion`, `shortest`, `screen_cm`, `distance_cm`, `drop_first` and
        `keep_invalid`.

    Returns
    -------
    Conversion
    """
    paths = [exports] if isinstance(exports, str | os.PathLike) else exports
    fixations, counts = read_fixations(list(map(Path, paths)), ConversionOptions(**options))
    selection = fixation_table.select_rows(fixations, options.get("keep_invalid", False))
    return Conversion(fixation_table.build_table(selection), counts)


def read_fixations(
    paths: Sequence[Path], options: ConversionOptions
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Read every fixation on an image, with `fixation_table.INTERNAL_COLUMNS`, and the counts."""
    groups = group_exports(list(dict.fromkeys(paths)))
    if not groups:
        raise InputError("there is no export to read")
    log = read_trial_log(Path(options.trials)) if options.trials else None
    file_viewers = _get_file_viewers([group[0] for group in groups])
    tables, counts, ignored_columns = list[pd.DataFrame](), [], dict[str, None]()
    for group, file_viewer in zip(track_progress(groups, "Reading"), file_viewers, strict=True):
        path, export = group[0], read_export(group, options)
        names_viewer = options.viewer or (export.trials.labels["viewer"] != "").any()
        export = export._replace(recording=_resolve_coordinates(path, export, options))
        export = export._replace(trials=_resolve_viewers(path, export.trials, options, file_viewer))
        trials = (
            _resolve_images(path, export.trials, options)
            if log is None
            else apply_trial_log(path, export, log)
        )
        table = join_trials(path, export._replace(trials=trials), options)
        exclusions = find_exclusions(
            table, table[["max_x", "max_y"]].to_numpy(), options.drop_first
        )
        excluded_counts = count_exclusions(exclusions)
        counts.append(
            {"file": str(path), "format": export.format_name, "read": len(table)}
            | {"kept": len(table) - sum(excluded_counts.values()), **excluded_counts}
        )
        table = table.assign(
            valid=exclusions == "", export_index=len(tables), has_file_viewer=not names_viewer
        )
        tables.append(fixation_table.add_conditions(table[table["image"] != ""], trials.conditions))
        ignored_columns |= dict.fromkeys(export.ignored_columns)
    if ignored_columns:
        log_note(
            "these columns are not kept, as they are measurements, are empty or vary within a "
            f"trial: {', '.join(ignored_columns)}"
        )
    return fixation_table.concatenate_tables(tables), pd.DataFrame(counts)


def _resolve_coordinates(path: Path, export: Export, options: ConversionOptions) -> Recording:
    """Apply `units` and `origin`, and invalidate the point at which trackers write lost gaze."""
    recording, rows = export.recording, export.recording.rows
    units = (
        recording.units
        if recording.units.startswith("camera")
        else options.units or recording.units
    )
    if rows.empty:
        raise InputError(f"{path} ({export.format_name}) has no fixations")
    if units.startswith("camera") and not options.camera:
        raise InputError(
            f"{path} ({export.format_name}): its {len(rows):,} fixations are in the video of a "
            "head-worn scene camera, not on a screen. Export fixations mapped to a surface or a "
            "snapshot; or, if your image is a frame of that camera, give its size as --camera WxH"
        )
    extents = rows[["x", "y"]].abs().max(axis=1)
    if not units and extents[extents > 0].median() <= 1:
        raise InputError(
            f"{path}: x and y look like fractions. Give --units fractions (of the screen) or "
            "image-fractions, or PsychoPy's height or norm"
        )
    has_two_eyes = "eye" in rows and rows["eye"].nunique() > 1
    if has_two_eyes and not recording.has_samples and not {"onset", "duration"} <= set(rows):
        raise InputError(f"{path} has two eyes: name onset and duration, to pair their fixations")
    origin = options.origin or ("centre-y-up" if units in ("height", "norm") else recording.origin)
    is_tracker_output = has_two_eyes or export.format_name != TABLE.name
    if recording.has_samples or (is_tracker_output and origin == "top-left"):
        rows = rows.assign(valid=rows["valid"] & (extents != 0))
    return recording._replace(rows=rows, units=units or "pixels", origin=origin)


def _resolve_viewers(
    path: Path, trials: Trials, options: ConversionOptions, file_viewer: str
) -> Trials:
    viewers = trials.labels["viewer"]
    names = viewers[viewers != ""].unique()
    if options.viewer and len(names) > 1:
        raise InputError(f"{path} has {len(names)} viewers, so --viewer cannot name them")
    default = names[0] if len(names) == 1 else file_viewer
    return trials._replace(
        labels=trials.labels.assign(viewer=options.viewer or viewers.replace("", default))
    )


def _resolve_images(path: Path, trials: Trials, options: ConversionOptions) -> Trials:
    images = trials.presentations["image"]
    names = images[images != ""].unique().tolist()
    if not options.image:
        if not names:
            raise InputError(
                f"{path} does not name the image. Give --image NAME, a trial log with --trials, or "
                "the column or variable that has it with --column image=NAME"
            )
        return trials
    if len(names) > 1:
        raise InputError(
            f"{path} names {len(names)} images ({', '.join(names[:3])}), so --image would "
            "mix them: leave it out, or give a trial log"
        )
    images = np.where((images != "") | (not names), options.image, "")
    return trials._replace(presentations=trials.presentations.assign(image=images))


def _get_file_viewers(paths: Sequence[Path]) -> list[str]:
    """Name each export's viewer by its file, with as many directories as tell the files apart."""
    path_parts = []
    for path in paths:
        *directories, _ = Path(os.path.abspath(path)).parts
        for index in range(max(len(directories) - 3, 0), len(directories) - 1):
            # Pupil Player writes RECORDING/exports/000/surfaces/
            if re.fullmatch(r"exports/0\d\d", "/".join(directories[index : index + 2])):
                directories = directories[:index]
        stem = re.sub(r"_(all_gaze|fixations)$", "", Path(path.name.removesuffix(".gz")).stem)
        path_parts.append((*directories, *[stem] * (not DEFAULT_FILE_STEM.fullmatch(stem))))
    endings = Counter(parts[start:] for parts in set(path_parts) for start in range(len(parts)))
    return [
        "/".join(
            next((parts[-n:] for n in range(1, len(parts)) if endings[parts[-n:]] == 1), parts)
        )
        for parts in path_parts
    ]
