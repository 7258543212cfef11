"""SMI's event files and sample files, in which messages lie between the rows."""

import re
from pathlib import Path

import numpy as np
import pandas as pd

from pgm_gaze.gaze.exports.columns import read_roles, recognise_format
from pgm_gaze.gaze.exports.rows import build_export
from pgm_gaze.gaze.options import MILLISECONDS, ConversionOptions
from pgm_gaze.gaze.recording import Export, find_previous, make_time_keys
from pgm_gaze.io.table_sources import TableSource
from pgm_gaze.io.text_files import iterate_lines

SIGNATURE = re.compile(r"Table Header for Fixations|\bType\b.*\b[LRB] POR X")
# Lines of events other than fixations, the headers of their tables, and the samples' messages.
OTHER_LINE = re.compile(
    r'"?(?:(?:Saccade|Blink) [LRB]\b|UserEvent|Trigger|Table Header'
    r"|Event Type(?!.*Location X)|\d+\W+MSG\b)"
)
MESSAGE = re.compile(
    r'^"?(?:UserEvent\W+(\d+)\W+\d+\W+(\d+)|(\d+)\W+MSG\W+(\d+))\W+# Message: *([^\r\n\t,;"]+)',
    re.M,
)
FILE_NAME = re.compile(r"(?!UE-).*\.[a-zA-Z]\w{1,3}")


def read_smi(path: Path, text: str, options: ConversionOptions) -> Export:
    """Read the fixations or samples. Each message that names a file begins that image."""
    # Blank lines keep the line numbers right.
    table_text = "".join("\n" if OTHER_LINE.match(line) else line for line in iterate_lines(text))
    table_format, header = recognise_format(path, table_text, options)
    table = read_roles(TableSource(path, table_text, header), table_format, options)
    rows = table.rows
    if "image" in rows:
        rows["image"] = rows["image"].replace("-", "")
    messages = pd.DataFrame(
        (
            float(trial or sample_trial),
            float(time or sample_time) * MILLISECONDS["us"],
            name.strip(),
        )
        for trial, time, sample_time, sample_trial, name in MESSAGE.findall(
            text.replace("\r", "\n")
        )
        if FILE_NAME.fullmatch(name.strip())
    )
    if "image" in options.columns or messages.empty or table.clock_error:
        return build_export(table)
    messages.columns = pd.Index(["stream", "start", "image"])
    times = rows["time" if "time" in rows else "onset"]
    trials = pd.to_numeric(rows.get("trial", times * np.nan), errors="coerce")
    # A trial's own messages come first, as its clock may restart.
    indices = np.where(
        trials.isin(messages["stream"]),
        find_previous(messages, make_time_keys(trials.fillna(0), times)),
        find_previous(messages.assign(stream=0), make_time_keys(np.zeros(len(rows)), times)),
    )
    latest = messages.iloc[indices].set_axis(rows.index)
    has_column = {"image", "stimulus"} & set(header.names)
    rows["image"] = (
        latest["image"].mask(rows["image"] != "", rows["image"]) if has_column else latest["image"]
    )
    rows["image_onset"] = latest["start"].where(rows["image"] == latest["image"])
    return build_export(table)
