"""One simulated study, written in each table format."""

import numpy as np
import pandas as pd

WIDTH, HEIGHT, INTERVAL_MS = 1000, 500, 20


def simulate_fixations(rng, images, restarts_clock, restarts_ids, viewers):
    rows = []
    for viewer in viewers:
        time, fixation_id = 0, 0
        for trial, image in enumerate(images, 1):
            time = 0 if restarts_clock else time
            fixation_id = 0 if restarts_ids else fixation_id
            for rank in range(1, rng.integers(1 if trial == 1 else 3, 6) + 1):
                duration, fixation_id = INTERVAL_MS * rng.integers(8, 20), fixation_id + 1
                x, y = rng.integers(50, 400) + 500 * (len(rows) % 2), rng.integers(50, 450)
                rows.append((viewer, trial, image, fixation_id, rank, time, duration, x, y))
                time += duration + INTERVAL_MS
    names = ["viewer", "trial", "image", "id", "fixation_rank", "onset_ms", "duration_ms", "x", "y"]
    return pd.DataFrame(rows, columns=names)


def expand_samples(fixations):
    samples = fixations.loc[fixations.index.repeat(fixations["duration_ms"] // INTERVAL_MS)]
    elapsed = samples.groupby(level=0).cumcount() * INTERVAL_MS
    noise = np.where(np.arange(len(samples)) % 2, 0.25, -0.25)
    return samples.assign(
        time=samples["onset_ms"] + elapsed,
        elapsed=elapsed + INTERVAL_MS,
        raw_x=samples["x"] + noise,
    ).reset_index(drop=True)


def duplicate_for_eyes(fixations):
    both = fixations.loc[fixations.index.repeat(2)].reset_index(drop=True)
    return both.assign(
        eye=["L", "R"] * len(fixations), x=both["x"] + np.tile([-2, 2], len(fixations))
    )


FRACTION_X, FRACTION_Y = f"x / {WIDTH}", f"y / {HEIGHT}"
PRO_LAB = {
    "Participant name": "viewer",
    "Eye movement type": "'Fixation'",
    "Gaze event duration": "duration_ms",
    "Eye movement type index": "id",
    "Recording timestamp": "time * 1000",
}
GAZEPOINT = {"MEDIA_NAME": "image", "FPOGX": FRACTION_X, "FPOGY": FRACTION_Y}
GAZEPOINT |= {"FPOGS": "onset_ms / 1000", "FPOGID": "id", "FPOGV": "1"}
STUDIO = {"ParticipantName": "viewer", "MediaName": "image", "RecordingTimestamp": "time"}
STUDIO |= {"FixationIndex": "id", "GazeEventDuration": "duration_ms"}
PLAIN = {"viewer": "viewer", "image": "image", "y": "y"}
TIMES = {"onset_ms": "onset_ms", "duration_ms": "duration_ms"}

# For each format: what a row is, and each column as an expression of the simulation's columns.
FORMATS = {
    "Gazepoint fixations": (pd.DataFrame, GAZEPOINT | {"FPOGD": "duration_ms / 1000"}),
    "Gazepoint all gaze": (
        expand_samples,
        GAZEPOINT | {"FPOGD": "elapsed / 1000", "TIME(0)": "time / 1000"},
    ),
    "Gazepoint samples": (
        expand_samples,
        {
            "MEDIA_NAME": "image",
            "TIME": "time / 1000",
            "BPOGX": "raw_" + FRACTION_X,
            "BPOGY": FRACTION_Y,
        },
    ),
    "Pro Lab": (
        expand_samples,
        PRO_LAB
        | {"Presented Media name": "image", "Fixation point X": "x", "Fixation point Y": "y"},
    ),
    "Pro Lab mapped": (
        expand_samples,
        PRO_LAB | {"Mapped fixation X [a.png]": "x", "Mapped fixation Y [a.png]": "y"},
    ),
    "Studio": (
        expand_samples,
        STUDIO | {"GazePointX (ADCSpx)": "raw_x", "GazePointY (ADCSpx)": "y"},
    ),
    "Studio media": (
        expand_samples,
        STUDIO | {"FixationPointX (MCSpx)": "x", "FixationPointY (MCSpx)": "y"},
    ),
    "Studio 2": (
        pd.DataFrame,
        {"FixationIndex": "id", "Timestamp": "onset_ms", "FixationDuration": "duration_ms"}
        | {"MappedFixationPointX": "x", "MappedFixationPointY": "y", "StimuliName": "image"},
    ),
    "Data Viewer": (
        pd.DataFrame,
        {"RECORDING_SESSION_LABEL": "viewer", "TRIAL_INDEX": "trial", "image": "image"}
        | {"CURRENT_FIX_START": "onset_ms", "CURRENT_FIX_DURATION": "duration_ms"}
        | {"CURRENT_FIX_X": "x", "CURRENT_FIX_Y": "y"},
    ),
    "Pupil Core": (
        expand_samples,
        {"fixation_id": "id", "start_timestamp": "onset_ms / 1000", "duration": "duration_ms"}
        | {"norm_pos_x": "raw_" + FRACTION_X, "norm_pos_y": "1 - " + FRACTION_Y, "on_surf": "1"},
    ),
    "Pupil Core samples": (
        expand_samples,
        {"gaze_timestamp": "time / 1000", "x_norm": "raw_" + FRACTION_X}
        | {"y_norm": "1 - " + FRACTION_Y, "on_surf": "1"},
    ),
    "Pupil Cloud": (
        pd.DataFrame,
        {
            "recording id": "viewer",
            "fixation id": "id",
            "start timestamp [ns]": "onset_ms * 1000000",
        }
        | {"duration [ms]": "duration_ms", "fixation x [normalized]": FRACTION_X}
        | {"fixation y [normalized]": FRACTION_Y},
    ),
    "BeGaze": (
        duplicate_for_eyes,
        {"Participant": "viewer", "Trial": "trial", "Stimulus": "image", "Eye L/R": "eye"}
        | {"Event Start Trial Time [ms]": "onset_ms", "Event Duration [ms]": "duration_ms"}
        | {"Fixation Position X [px]": "x", "Fixation Position Y [px]": "y"},
    ),
    "SMI events": (
        duplicate_for_eyes,
        {"Event Type": "eye", "Trial": "trial", "Start": "onset_ms * 1000", "Image": "image"}
        | {"Duration": "duration_ms * 1000", "Location X": "x", "Location Y": "y"},
    ),
    "SMI samples": (
        expand_samples,
        {"Time": "time * 1000", "Type": "'SMP'", "Trial": "trial", "Stimulus": "image"}
        | {"L POR X [px]": "raw_x", "L POR Y [px]": "y"},
    ),
    "ioHub": (
        expand_samples,
        {"time": "time / 1000", "logged_time": "time / 1000", "gaze_x": f"raw_x - {WIDTH / 2}"}
        | {"gaze_y": f"{HEIGHT / 2} - y"},
    ),
    "table of fixations": (pd.DataFrame, PLAIN | TIMES | {"x": "x", "trial": "trial"}),
    "table with ids": (expand_samples, PLAIN | TIMES | {"x": "raw_x", "fixation": "id"}),
    "table with no clock": (
        pd.DataFrame,
        PLAIN | {"x": "x", "trial": "trial", "fixation": "id", "duration_ms": "duration_ms"},
    ),
    "table of samples": (expand_samples, PLAIN | {"x": "raw_x", "time_ms": "time"}),
}


def build_export(format_name, fixations):
    """Return the export's rows, and the simulation's columns for the same rows."""
    expand, columns = FORMATS[format_name]
    rows = expand(fixations)
    cells = {
        name: text[1:-1] if text[0] == "'" else rows.eval(text) for name, text in columns.items()
    }
    return pd.DataFrame(cells, rows.index), rows
