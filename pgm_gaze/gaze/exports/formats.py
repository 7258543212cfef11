"""The trackers' tables. A format is its column names and units; the first that matches is used.

A name is a regular expression for a column's name in lower case, with _ for spaces and hyphens.
Besides the roles that a user can name (`options.ROLES`) there are:

- `recording`, which has a clock of its own; `row_time`, the time of a row that repeats a
  fixation; `sequence`, a counter that never restarts;
  and a fixation's `order` or `rank` in its trial.
- `right_x` and `right_y`, the second eye; `confidence`, from 0 to 1; and `status`, 0 if valid.
- `screen`, or `screen_width` and `screen_height`; the image's `left`, `top`, `width` and `height`.
"""

import re
from collections.abc import Mapping, Sequence
from types import MappingProxyType
from typing import NamedTuple

from pgm_gaze.gaze.options import ROLES


class Format(NamedTuple):
    """The columns and conventions of one kind of table."""

    name: str
    required: dict[str, str]  # the columns that identify the format
    optional: dict[str, str]
    units: str = "pixels"  # as `Recording.units`
    origin: str = "top-left"
    clock_unit: str | None = "ms"  # None if it is ms or µs, and the data must show which
    duration_unit: str = "ms"
    is_cumulative: bool = False  # a fixation's rows are running estimates, and the last is final
    has_trial_clock: bool = False  # the clock is 0 at each image's onset
    samples: Mapping[str, str] = MappingProxyType({})  # the raw gaze, beside the fixations
    marker: str = ""  # one more column that must be present
    vendor_columns: str = ""  # measurements and file metadata, which are never conditions


_UNIT = r"(_\[.+\])?"  # which Pro Lab adds on request
_DACS = r"(_\[dacs_px\]|_\((dacs|rcs)px\))?"
_GAZEPOINT = {"image": "media_name", "recording": "media_id", "sequence": r"timetick(\(.*\))?"}
_GAZEPOINT_TIME = r"time(\(.*\))?"
_GAZEPOINT_COLUMNS = (
    r"cnt|time.*|[fblr]pog.*|c[xys]|kbs?|[lr](p(c[xy]|[dsv]|mmv?)|eye[xyz]|pupil[dv])|bk(id|dur|pmin)"
    r"|dialv?|gsr(v|_.*)?|hr[vp]?|ibi|ttl[\dv]|pix[sv]|aoi|saccade_.*|vid_frame|web_.*"
)
_PRO_LAB = {
    "viewer": "participant_name",
    "recording": "recording_name",
    "event": "eye_movement_type",
    "fixation": "eye_movement_type_index",
    "onset": "recording_timestamp" + _UNIT,
    "duration": "(gaze|eye_movement)_event_duration" + _UNIT,
}
_PRO_LAB_SCREEN = {
    "image": "presented_media_name|presented_stimulus_name",
    "screen_width": "recording_resolution_width" + _UNIT,
    "screen_height": "recording_resolution_height" + _UNIT,
    "left": "presented_media_position_x" + _DACS,
    "top": "presented_media_position_y" + _DACS,
    "width": "presented_media_width" + _UNIT,
    "height": "presented_media_height" + _UNIT,
}
_PRO_LAB_COLUMNS = (
    r"(gaze|pupil|eye|validity|fixation_point|aoi|recording|mapped|assisted|manually|gyro|mouse"
    r"|accelerometer|magnetometer|original_media|presented_media|client_area|viewport|full_page)_.*"
    r"|.*(timestamp|calibration|validation).*|sensor|event(_value)?|export_date|project_name|ungrouped"
)
_GLASSES = r"gyro_x.*|gaze_point_3d_x.*|mapped_fixation_x.*|fixation_point_x_\[mcs_px\]"
_STUDIO = {
    "viewer": "participantname",
    "recording": "recordingname",
    "image": "medianame",
    "screen": "recordingresolution",
    "onset": "recordingtimestamp",
    "duration": "gazeeventduration",
    "width": "mediawidth",
    "height": "mediaheight",
}
_STUDIO_COLUMNS = (
    r"(gaze|strictaverage|eyepos|fixation|saccad|mouseevent|keypress|externalevent|studioevent"
    r"|studioversion|studioproject|recording|segment|scene|irmarker|mediapos|aoi\[).*|exportdate"
    r"|(cam|distance|pupil|validity).*(left|right).*|.*(timestamp|saccadicdirection)|eventmarkervalue"
)
_CLOUD = {"viewer": "recording_id", "recording": "section_id", "fixation": "fixation_id"}
_CLOUD_TIMES = {"onset": r"start_timestamp_\[ns\]", "duration": r"duration_\[ms\]"}
_CORE = {"onset": "start_timestamp", "duration": "duration"}
_PUPIL_COLUMNS = (
    r".*(timestamp|frame_index|_scaled).*|world_index|id|dispersion|confidence|method|base_data"
    r"|gaze_point_3d_.|(azimuth|elevation)_\[deg\]"
)
_IOHUB = {"recording": "session_id", "status": "status"}
_IOHUB_COLUMNS = (
    r"(left_|right_)?(gaze|eye|angle|raw|pupil|ppd|velocity).*|.*_(id|time|interval)|type|delay"
)
_SMI_COLUMNS = (
    r"[lrb]_.*|number|end|(dispersion|avg\._pupil_size)_[xy]|aoi_hit|plane|type|timing|latency"
    r"|pupil_confidence|frame|aux\d|trigger"
)
_VIEWER = "viewer|participant|subject|observer"


def _name_axes(pattern: str, prefix: str = "", **others: str) -> dict[str, str]:
    """Return the patterns for x and y, with the axis in place of @."""
    return {prefix + axis: pattern.replace("@", axis) for axis in "xy"} | others


def _define_formats(vendor_columns: str, *formats: Format) -> list[Format]:
    return [table_format._replace(vendor_columns=vendor_columns) for table_format in formats]


# Its x and y come from a pair of columns for each snapshot, which `snapshots.py` reads.
PRO_LAB_MAPPED = Format(
    "Tobii Pro Lab (mapped)",
    {},
    _PRO_LAB,
    "image-pixels",
    clock_unit=None,
    marker=r"mapped_fixation_x_.*\[.+\]",
    vendor_columns=_PRO_LAB_COLUMNS,
)
JSPSYCH = Format(
    "jsPsych",
    {"samples": "webgazer_data"},
    {
        "targets": "webgazer_targets",
        "image": "image|stimulus",
        "trial": "trial_index",
        "attribute": "attribute",
        "viewer": _VIEWER + "|subject_id|participant_id|prolific_pid|run_id",
    },
    vendor_columns="stimulus|internal_node_id|time_elapsed|plugin_version|extension_(type|version)",
)
SMI_EVENTS = Format(
    "SMI events",
    _name_axes("location_@", onset="start", duration="duration", eye="event_type"),
    {"trial": "trial", "image": "image"},
    clock_unit="us",
    duration_unit="us",
    vendor_columns=_SMI_COLUMNS,
)
SMI_SAMPLES = Format(
    "SMI samples",
    _name_axes(r"[lrb]_por_@_\[px\]", time="time"),
    _name_axes(r"r_por_@_\[px\]", "right_", trial="trial", image="stimulus"),
    clock_unit="us",
    vendor_columns=_SMI_COLUMNS,
)

FORMATS = [
    *_define_formats(
        _GAZEPOINT_COLUMNS,
        Format(
            "Gazepoint",
            _name_axes("fpog@", onset="fpogs", duration="fpogd"),
            {**_GAZEPOINT, "fixation": "fpogid", "valid": "fpogv", "row_time": _GAZEPOINT_TIME},
            "fractions",
            clock_unit="s",
            duration_unit="s",
            is_cumulative=True,
            has_trial_clock=True,
            samples=_name_axes("bpog@", valid="bpogv"),
        ),
        Format(
            "Gazepoint samples",
            _name_axes("bpog@", time=_GAZEPOINT_TIME),
            {**_GAZEPOINT, "valid": "bpogv"},
            "fractions",
            clock_unit="s",
        ),
    ),
    PRO_LAB_MAPPED,
    *_define_formats(
        _PRO_LAB_COLUMNS,
        Format(
            "Tobii Pro Lab (glasses)",
            _name_axes(r"fixation_point_@(_\[mcs_px\])?"),
            _PRO_LAB,
            "camera-pixels",
            clock_unit=None,
            marker=_GLASSES,
        ),
        Format(
            "Tobii Pro Lab",
            _name_axes("fixation_point_@" + _DACS),
            _PRO_LAB | _PRO_LAB_SCREEN,
            clock_unit=None,
            samples=_name_axes("gaze_point_@" + _DACS),
        ),
    ),
    *_define_formats(
        _STUDIO_COLUMNS,
        Format(
            "Tobii Studio",
            _name_axes(r"gazepoint@_\(adcspx\)", fixation="fixationindex"),
            _STUDIO | {"left": r"mediaposx_\(adcspx\)", "top": r"mediaposy_\(adcspx\)"},
            samples=_name_axes(r"gazepoint@_\(adcspx\)"),
        ),
        Format(
            "Tobii Studio (media)",
            _name_axes(r"fixationpoint@_\(mcspx\)", fixation="fixationindex"),
            _STUDIO,
            "media-pixels",
        ),
        Format(
            "Tobii Studio 2",
            _name_axes("mappedfixationpoint@", fixation="fixationindex"),
            {"onset": "timestamp", "duration": "fixationduration", "image": "stimuliname"}
            | {"width": "mediawidth", "height": "mediaheight"},
            "media-pixels",
        ),
    ),
    Format(
        "EyeLink Data Viewer",
        _name_axes("current_fix_@"),
        {
            "viewer": "recording_session_label",
            "trial": "trial_index|trial_label",
            "image": "image|image_name|image_file|picture|stimulus",
            "onset": "current_fix_start",
            "duration": "current_fix_duration",
            "order": "current_fix_index",
        },
        has_trial_clock=True,
        vendor_columns="(current|next|previous|last)_(fix|sac)_.*",
    ),
    *_define_formats(
        _PUPIL_COLUMNS,
        Format(
            "Pupil Core (surface)",
            _name_axes("norm_pos_@", valid="on_su?rf", fixation="fixation_id|id"),
            _CORE,
            "surface-fractions",
            "bottom-left",
            "s",
        ),
        Format(
            "Pupil Core samples (surface)",
            _name_axes("@_norm", valid="on_su?rf", time="gaze_timestamp"),
            {"confidence": "confidence"},
            "surface-fractions",
            "bottom-left",
            "s",
        ),
        Format(
            "Pupil Core",
            _name_axes("norm_pos_@", **_CORE),
            {},
            "camera-fractions",
            "bottom-left",
            "s",
        ),
        Format(
            "Pupil Cloud (surface)",
            _name_axes(r"fixation_@_\[normalized\]", **_CLOUD_TIMES),
            {**_CLOUD, "valid": "fixation_detected_on_surface"},
            "surface-fractions",
            clock_unit="ns",
        ),
        Format(
            "Pupil Cloud (reference image)",
            _name_axes(
                r"fixation_@_\[px\]", valid="fixation_detected_in_reference_image", **_CLOUD_TIMES
            ),
            _CLOUD,
            "image-pixels",
            clock_unit="ns",
        ),
        Format(
            "Pupil Cloud",
            _name_axes(r"fixation_@_\[px\]", **_CLOUD_TIMES),
            _CLOUD,
            "camera-pixels",
            clock_unit="ns",
        ),
    ),
    Format(
        "SMI BeGaze",
        _name_axes(r"fixation_position_@_\[px\]"),
        {
            "event": "category",
            "viewer": "participant",
            "trial": "trial",
            "image": "stimulus",
            "eye": "eye_l/r",
            "onset": r"event_start_raw_time_\[ms\]|event_start_trial_time_\[ms\]",
            "duration": r"event_duration_\[ms\]",
        },
        vendor_columns=r".*\[.+\]|index|color|category_group|aoi_.*",
    ),
    SMI_EVENTS,
    SMI_SAMPLES,
    *_define_formats(
        _IOHUB_COLUMNS,
        Format(
            "PsychoPy ioHub",
            _name_axes("(left_)?gaze_@", time="time"),
            _name_axes("right_gaze_@", "right_", **_IOHUB),
            "",
            "centre-y-up",
            "s",
            marker="logged_time",
        ),
    ),
    JSPSYCH,
]

_SUFFIX = r"(_\[?(s|ms|us|ns)\]?)?"
TABLE = Format(  # a user's own, whose units are not known
    "table",
    {},
    {role: role + _SUFFIX for role in ROLES if role != "event"}
    | {"time": "(t|time|timestamp)" + _SUFFIX, "viewer": _VIEWER}
    | {"trial": "trial|trial_id|trial_index|trial_number|trial_no|trial_nr"}
    | {"screen_width": "frame_width", "screen_height": "frame_height", "rank": "fixation_rank"},
    "",
    clock_unit=None,
    vendor_columns="coordinate_frame|pixels_per_degree",
)


def find_columns(patterns: Mapping[str, str], names: Sequence[str]) -> dict[str, str]:
    """Find the column for each role that has one. Of alternatives, the first listed is used."""
    columns = {}
    for role, pattern in patterns.items():
        for alternative in [pattern] if "(" in pattern else pattern.split("|"):
            if matches := [name for name in names if re.fullmatch(alternative, name)]:
                columns[role] = matches[0]
                break
    return columns


def matches_format(table_format: Format, names: Sequence[str]) -> bool:
    """Test whether a header's `names` include the columns that identify `table_format`."""
    patterns = table_format.required | (
        {"marker": table_format.marker} if table_format.marker else {}
    )
    return len(find_columns(patterns, names)) == len(patterns)
