"""Recognise an export's format, and call its reader."""

from collections.abc import Sequence
from pathlib import Path

from pgm_gaze.exceptions import InputError
from pgm_gaze.gaze.exports import bids, eyelink, jspsych, smi
from pgm_gaze.gaze.exports.columns import read_roles, recognise_format
from pgm_gaze.gaze.exports.formats import JSPSYCH
from pgm_gaze.gaze.exports.rows import build_export
from pgm_gaze.gaze.options import ConversionOptions
from pgm_gaze.gaze.recording import Export
from pgm_gaze.io.table_sources import TableSource, read_table_text
from pgm_gaze.io.text_files import read_text

PREAMBLE_CHARACTERS = 100_000
IOHUB_ADVICE = (
    "is an HDF5 file, such as PsychoPy's ioHub writes. Save its samples as CSV, and convert that: "
    "pandas.DataFrame(h5py.File(PATH)['data_collection/events/eyetracker/BinocularEyeSampleEvent']"
    "[:]).to_csv('samples.csv', index=False), or MonocularEyeSampleEvent for one eye"
)


def group_exports(paths: Sequence[Path]) -> list[list[Path]]:
    """Group the files that form one recording, as BIDS has a file for each eye."""
    groups: dict[Path, list[Path]] = {}
    for path in paths:
        groups.setdefault(bids.get_run_path(path), []).append(path)
    return list(groups.values())


def read_export(paths: Sequence[Path], options: ConversionOptions) -> Export:
    """Read one group of files from `group_exports`."""
    path = paths[0]
    if path.suffix.lower() == ".edf":
        raise InputError(f"{path} is a binary EyeLink file: convert it with edf2asc first")
    if path.suffix.lower() in (".hdf5", ".h5"):
        raise InputError(f"{path} {IOHUB_ADVICE}")
    if bids.is_physio_file(path):
        return bids.read_bids(paths, options)
    if path.suffix.lower() == ".json":
        return jspsych.read_json(path, options)
    if ".asc" in path.name.lower():  # its messages may have any encoding
        return eyelink.read_asc(path, read_text(path, "replace"), options)
    text = read_table_text(path, lambda sheet: recognise_format(path, sheet, options))
    if eyelink.SIGNATURE.search(text[:PREAMBLE_CHARACTERS]):
        return eyelink.read_asc(path, text, options)
    if smi.SIGNATURE.search(text[:PREAMBLE_CHARACTERS]):
        return smi.read_smi(path, text, options)
    table_format, header = recognise_format(path, text, options)
    if table_format is JSPSYCH:
        return jspsych.read_csv(TableSource(path, text, header), options)
    return build_export(read_roles(TableSource(path, text, header), table_format, options))
