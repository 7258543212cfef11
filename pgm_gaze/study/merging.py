"""Update a generated table without losing the rows, columns and cells that others changed.

This is a three-way merge of the table, its newly generated content, and a snapshot of the content
that was generated last. Only the snapshot can tell a deleted viewer's rows from another study's,
as both studies use the same viewer ids.
"""

import csv
import re
import unicodedata
from collections import Counter, defaultdict, deque
from collections.abc import Collection, Sequence
from functools import cache
from pathlib import Path
from typing import NamedTuple

import pandas as pd

from pgm_gaze._utils.progress import log_note_once
from pgm_gaze.exceptions import InputError
from pgm_gaze.io.outputs import write_file_atomically
from pgm_gaze.io.table_sources import iterate_candidate_headers, open_table
from pgm_gaze.io.table_writing import write_table
from pgm_gaze.io.text_files import iterate_lines

type Row = list[str]
type RowId = tuple[tuple[str, ...], int]
"""A generated row's key, and its index among the rows with that key."""


class TableSchema(NamedTuple):
    """The layout of a generated table."""

    file_name: str
    columns: tuple[str, ...]
    key_columns: tuple[str, ...]  # identify the trial or the viewer that a row describes
    is_summary: bool = False  # its cells are statistics, and so are always regenerated


class CsvFile(NamedTuple):
    """A table's cells, exactly as its file has them."""

    leading_lines: list[str]  # the header, and any title above it
    delimiter: str
    column_count: int
    column_indices: list[int]  # of the schema's columns
    rows: list[Row]

    def select_cells(self, row: Row) -> Row:
        """Return the cells of `row` that are in the schema's columns, in the schema's order."""
        return [row[index] for index in self.column_indices]


def read_csv_file(path: Path, schema: TableSchema) -> CsvFile | None:
    """Read a table without converting any cell.

    Parameters
    ----------
    path : Path
    schema : TableSchema

    Returns
    -------
    CsvFile or None
        None if the file does not exist or is blank.

    Raises
    ------
    InputError
        If the file cannot be parsed, or lacks a column of `schema`.
    """
    if not path.exists() or (path.stat().st_size <= 2 and not path.read_bytes().strip()):
        return None
    text = open_table(path, []).text
    header = next(
        (h for h in iterate_candidate_headers(text) if {*schema.columns} <= {*h.names}), None
    )
    if header is None:
        raise InputError(
            f"{path} is not the study's table, which has the columns {','.join(schema.columns)}: "
            "move it away"
        )
    lines = list(iterate_lines(text))
    reader = csv.reader(
        lines[header.line_index :], delimiter=header.separator, skipinitialspace=True, strict=True
    )
    try:
        column_count = len(next(reader))
        leading_lines = lines[: header.line_index + reader.line_num]
        rows = [row + [""] * (column_count - len(row)) for row in reader if any(row)]
    except csv.Error as error:
        raise InputError(f"{path}, line {header.line_index + reader.line_num}: {error}") from None
    column_indices = [header.names.index(name) for name in schema.columns]
    return CsvFile(leading_lines, header.separator, column_count, column_indices, rows)


def update_table(
    path: Path,
    snapshot_path: Path,
    schema: TableSchema,
    table: pd.DataFrame,
    previous_viewers: Collection[str],
) -> None:
    """Replace the generated rows of a table, and preserve all of its other content.

    The caller holds `lock_output(path)`.

    Parameters
    ----------
    path : Path
        The table to update or create.
    snapshot_path : Path
        Stores `table` until the next update.
    schema : TableSchema
    table : DataFrame
        The newly generated rows, with the columns of `schema`.
    previous_viewers : collection of str
        The viewers whose rows were generated last. Used only if there is no snapshot.
    """
    with write_file_atomically(snapshot_path, lambda _: True) as generated_path:
        write_table(generated_path, table)
        is_unchanged = (
            path.exists()
            and snapshot_path.exists()
            and path.read_bytes() == snapshot_path.read_bytes()
        )
        existing = None if is_unchanged else read_csv_file(path, schema)
        with write_file_atomically(path, lambda _: True) as staged_path:
            if existing is None:
                staged_path.write_bytes(generated_path.read_bytes())
                return
            generated_rows = _read_rows(generated_path, schema)
            if snapshot_path.exists():
                previous_rows = _read_rows(snapshot_path, schema)
            else:
                previous_rows = _infer_snapshot(existing, generated_rows, schema, previous_viewers)
            rows = _merge_rows(existing, previous_rows, generated_rows, schema)
            with staged_path.open("w", encoding="utf-8", newline="") as file:
                file.writelines(line.rstrip("\r\n") + "\n" for line in existing.leading_lines)
                csv.writer(file, delimiter=existing.delimiter, lineterminator="\n").writerows(rows)


def _read_rows(path: Path, schema: TableSchema) -> list[Row]:
    file = read_csv_file(path, schema)
    return list(map(file.select_cells, file.rows)) if file else []


def _infer_snapshot(
    existing: CsvFile, generated_rows: list[Row], schema: TableSchema, viewers: Collection[str]
) -> list[Row]:
    """Reconstruct the rows that were generated last for `viewers`, some of whom may be deleted."""
    viewer_index, source_index = map(schema.columns.index, ["viewer", "source"])
    deleted_viewers = set(viewers) - {row[viewer_index] for row in generated_rows}
    return [row for row in generated_rows if row[viewer_index] in viewers] + [
        row
        for row in map(existing.select_cells, existing.rows)
        if row[viewer_index] in deleted_viewers and row[source_index]
    ]


def _merge_rows(
    existing: CsvFile, previous_rows: list[Row], generated_rows: list[Row], schema: TableSchema
) -> list[Row]:
    """Return the generated rows with their edits, and then the rows that others added."""
    previous, generated = _index_rows(previous_rows, schema), _index_rows(generated_rows, schema)
    existing_cells = list(map(existing.select_cells, existing.rows))
    row_indices = _match_rows(existing_cells, previous, generated, schema)
    has_decimal_comma = any(
        re.fullmatch(r"-?\d+,\d\d?", cell) for row in existing_cells for cell in row
    )
    rows = []
    for row_id, cells in generated.items():
        is_new = row_id not in row_indices
        row = [""] * existing.column_count if is_new else existing.rows[row_indices[row_id]]
        for name, index, cell, previous_cell in zip(
            schema.columns, existing.column_indices, cells, previous.get(row_id, cells), strict=True
        ):
            if is_new or schema.is_summary or cell != previous_cell:
                is_decimal = name not in schema.key_columns and has_decimal_comma
                row[index] = cell.replace(".", ",") if is_decimal else cell
        rows.append(row)
    added_indices = sorted(set(range(len(existing.rows))) - set(row_indices.values()))
    viewer_index = schema.columns.index("viewer")
    study_viewers = {row[viewer_index] for row in previous_rows + generated_rows}
    added_viewers = {existing_cells[index][viewer_index] for index in added_indices}
    if shared_viewers := sorted(study_viewers & added_viewers):
        log_note_once(
            f"{schema.file_name} keeps added rows with this study's viewer ids "
            f"({', '.join(shared_viewers)}): rename them if they are another person's"
        )
    return rows + [existing.rows[index] for index in added_indices]


def _index_rows(rows: list[Row], schema: TableSchema) -> dict[RowId, Row]:
    key_indices = list(map(schema.columns.index, schema.key_columns))
    counts, indexed_rows = Counter[tuple[str, ...]](), {}
    for row in rows:
        key = tuple(row[index] for index in key_indices)
        indexed_rows[key, counts[key]] = row
        counts[key] += 1
    return indexed_rows


def _match_rows(
    rows: list[Row], previous: dict[RowId, Row], generated: dict[RowId, Row], schema: TableSchema
) -> dict[RowId, int]:
    """Find each generated row in `rows`: by all of its cells or, if it was edited, by its key."""
    row_indices: dict[RowId, int] = {}
    normalize_cell = cache(_normalize_cell)

    def match_columns(candidates: dict[RowId, Row], columns: Sequence[str]) -> None:
        column_indices = list(map(schema.columns.index, columns))
        matched_indices = set(row_indices.values())
        unmatched = defaultdict[tuple[str, ...], deque[int]](deque)
        for index, row in enumerate(rows):
            if index not in matched_indices:
                unmatched[tuple(normalize_cell(row[i]) for i in column_indices)].append(index)
        for row_id, row in candidates.items():
            if row_id not in row_indices and (
                indices := unmatched.get(tuple(normalize_cell(row[i]) for i in column_indices))
            ):
                row_indices[row_id] = indices.popleft()

    match_columns(previous, schema.columns)
    match_columns(previous, schema.key_columns)
    # After a crash between the two writes, the table is ahead of its snapshot.
    match_columns(generated, schema.key_columns if schema.is_summary else schema.columns)
    return row_indices


def _normalize_cell(cell: str) -> str:
    """Remove the differences in format that another program's rewrite of the table causes."""
    text = unicodedata.normalize("NFC", cell).strip().lstrip("'")
    try:
        return repr(float(text.replace(",", ".")))
    except ValueError:
        return text
