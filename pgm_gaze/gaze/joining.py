"""Join a recording with its trials: the one path from any export to fixations on images."""

from pathlib import Path

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from pgm_gaze.gaze.eyes import merge_eyes
from pgm_gaze.gaze.mapping import ImageTransforms, compute_transforms
from pgm_gaze.gaze.options import ConversionOptions
from pgm_gaze.gaze.recording import Export, find_previous, make_time_keys


def join_trials(path: Path, export: Export, options: ConversionOptions) -> pd.DataFrame:
    """Assign each fixation to the trial and the image on which it began, in that image's pixels.

    Parameters
    ----------
    path : Path
        The export, for messages.
    export : Export
    options : ConversionOptions

    Returns
    -------
    DataFrame
        Every fixation, with the fixation table's columns, its `trial_index` in `export.trials`, and
        `max_x` and `max_y`, at which it is off the image. `image` is "" outside all images.
    """
    presentations, rows = export.trials.presentations, export.recording.rows
    transforms = compute_transforms(path, export, options)
    if export.recording.has_samples:
        fixations = merge_eyes(_detect_fixations(rows, presentations, transforms, options, True))
        # A fixation that spans an image's onset is only seen whole without the split there.
        unsplit_fixations = _detect_fixations(rows, presentations, transforms, options, False)
    else:
        fixations = unsplit_fixations = merge_eyes(rows)
    points = fixations[["x", "y"]].to_numpy()
    indices = _find_presentations(fixations, presentations, transforms)
    trial_indices = presentations["trial_index"].to_numpy()[indices]
    x, y = (points * transforms.scale[indices] + transforms.offset[indices]).T
    # Without an onset of its own, a presentation continues the last one of its image.
    onsets = presentations.groupby(["trial_index", "image"])["onset"].ffill()
    showings = presentations["start"].groupby(
        [presentations["trial_index"], presentations["image"], onsets], dropna=False
    )
    onsets, starts = onsets.to_numpy()[indices], showings.transform("min").to_numpy()[indices]
    ranks = pd.Series(
        _rank_fixations(fixations, unsplit_fixations, starts, np.isfinite(onsets)), fixations.index
    )
    labels = export.trials.labels.iloc[trial_indices].set_axis(fixations.index)
    table = labels.assign(
        image=np.where(indices >= 0, transforms.names[indices], ""),
        x=x,
        y=y,
        onset_ms=fixations.get("onset", np.nan),
        duration_ms=fixations.get("duration", np.nan),
        image_onset_ms=onsets,
        fixation_rank=fixations["rank"].fillna(ranks) if "rank" in fixations else ranks,
        pixels_per_degree=transforms.pixels_per_degree[indices],
        valid=fixations["valid"],
        coordinate_frame=transforms.frame,
        frame_width=transforms.frame_sizes[indices, 0],
        frame_height=transforms.frame_sizes[indices, 1],
        trial_index=trial_indices,
        max_x=transforms.bounds[indices, 0],
        max_y=transforms.bounds[indices, 1],
    )
    return table.sort_index(kind="stable").round(4)


def _detect_fixations(
    samples: pd.DataFrame,
    presentations: pd.DataFrame,
    transforms: ImageTransforms,
    options: ConversionOptions,
    split_at_images: bool,
) -> pd.DataFrame:
    """Detect each eye's fixations in screen pixels, and return them in the export's units."""
    from pgm_gaze.gaze.detection import compute_fixation_arrays

    keys = make_time_keys(samples["stream"], samples["time"])
    unit_pixels = transforms.unit_pixels[find_previous(presentations, keys)]
    x, y = np.where(samples[["valid"]], samples[["x", "y"]].to_numpy() * unit_pixels, np.nan).T
    segment_keys = [samples[name].to_numpy() for name in ("stream", "eye") if name in samples]
    if split_at_images:
        changes = [
            make_time_keys(presentations["stream"], presentations[n]) for n in ("start", "end")
        ]
        segment_keys.append(np.unique(changes).searchsorted(keys, side="right"))
    segments = []
    for indices in samples.groupby(segment_keys).indices.values():
        *measurements, first_samples = compute_fixation_arrays(
            keys.imag[indices], x[indices], y[indices], options.dispersion, options.shortest
        )
        segments.append((*measurements, np.take(indices, first_samples)))
    x, y, onset, duration, first_samples = map(np.concatenate, zip(*segments, strict=True))
    x, y = np.array([x, y]) / unit_pixels[first_samples].T
    fixations = samples.iloc[first_samples].assign(x=x, y=y, onset=onset, duration=duration)
    return fixations.sort_values(["stream", "time"], ignore_index=True)


def _find_presentations(
    fixations: pd.DataFrame, presentations: pd.DataFrame, transforms: ImageTransforms
) -> NDArray[np.intp]:
    """Find the topmost presentation under each fixation, or else the topmost one at its time.

    The index is -1 if no image was shown.
    """
    keys = make_time_keys(fixations["stream"], fixations["time"])
    first, stop = (
        keys.searchsorted(make_time_keys(presentations["stream"], presentations[name]))
        for name in ("start", "end")
    )
    counts = np.where(presentations["image"] != "", stop - first, 0).clip(min=0)
    candidates = np.arange(len(presentations)).repeat(counts)
    rows = np.arange(len(candidates)) + (first - counts.cumsum() + counts)[candidates]
    points = fixations[["x", "y"]].to_numpy()[rows]
    points = points * transforms.scale[candidates] + transforms.offset[candidates]
    # An image of unknown position may cover any point, as comparisons with NaN are false.
    bounds = transforms.bounds[candidates]
    is_inside = ~((points < 0) | (points >= bounds)).any(axis=1) | np.isnan(bounds).any(axis=1)
    topmost_inside, topmost = np.full((2, len(fixations)), -1)
    np.maximum.at(topmost_inside, rows[is_inside], candidates[is_inside])
    np.maximum.at(topmost, rows, candidates)
    return np.where(topmost_inside >= 0, topmost_inside, topmost)


def _rank_fixations(
    fixations: pd.DataFrame,
    unsplit_fixations: pd.DataFrame,
    starts: NDArray[np.float64],
    is_onset: NDArray[np.bool_],
) -> NDArray[np.intp]:
    """Count all fixations from each one's image's start. One under way at the onset is first."""
    keys = make_time_keys(fixations["stream"], fixations["time"])
    start_keys = make_time_keys(keys.real, starts)
    first = np.minimum(keys.searchsorted(start_keys), np.arange(len(keys)))
    ranks = np.arange(len(keys)) - first + 1
    if "duration" not in unsplit_fixations or unsplit_fixations.empty:
        return ranks
    unsplit_keys = make_time_keys(unsplit_fixations["stream"], unsplit_fixations["time"])
    previous = unsplit_keys.searchsorted(start_keys) - 1
    ends = (unsplit_keys.imag + unsplit_fixations["duration"].to_numpy())[previous]
    is_under_way = is_onset & (previous >= 0) & (unsplit_keys.real[previous] == keys.real)
    # The remainder of a split fixation has been counted already.
    first_midpoints = (keys.imag + fixations["duration"].to_numpy() / 2)[first]
    return ranks + (is_under_way & (ends > starts) & (first_midpoints > ends))
