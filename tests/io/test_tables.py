from datetime import date

import numpy as np
import openpyxl
import pandas as pd
import pytest
from commands import run_command, run_failing_command
from hypothesis import given
from hypothesis import strategies as st

import pgm_gaze as pg
from pgm_gaze import InputError
from pgm_gaze.io import tables
from pgm_gaze.io.outputs import write_directory_atomically, write_file_atomically
from pgm_gaze.io.table_writing import write_table
from pgm_gaze.io.tables import read_table

CLEAN = "id,x,seen\n007,1.5,1\ncafé,-1200,0\n"
EQUIVALENT_FILES = {
    "byte-order mark": CLEAN.encode("utf-8-sig"),
    "UTF-16 with tabs": CLEAN.replace(",", "\t").encode("utf-16"),
    "Windows line ends": CLEAN.replace("\n", "\r\n"),
    "old Mac line ends": CLEAN.replace("\n", "\r"),
    "no last line end": CLEAN.strip(),
    "semicolons, decimal commas": "id;x;seen\n007;1,5;1\ncafé;-1.200;0\n",
    "quoted numbers": '"id","x","seen"\n"007","1.5","1"\n"café","-1,200","0"\n',
    "title and empty rows": "My study,,\n\nid,x,seen\n\n007,1.5,1\n,,\ncafé,-1200,0\n\n",
    "header case and spaces": " ID , X,Seen \n 007 , 1.5, yes\ncafé, -1200, FALSE\n",
    "other order, extra column": "seen,note,x,id\n1,,1.5,007\n0,a,-1200,café\n",
    "separator at the line end": CLEAN.replace("\n", ",\n"),
    "decomposed accent": CLEAN.replace("é", "e\N{COMBINING ACUTE ACCENT}"),
    "two files joined": "id,x,seen\n007,1.5,1\nid,x,seen\ncafé,-1200,0\n",
}
INVALID_FILES = {
    "is empty": "",
    "no column x": "id,y\n1,2\n",
    "column 'x' twice": "id,x,X\n1,2,3\n",
    "line 3: x is 'NaN'": "id,x\n1,2\n2,NaN\n",
    "line 2: id is 'NaN'": "id,x\nNaN,1\n",
    "line 2: x is 'inf'": "id,x\n1,inf\n",
    "line 4: x is empty": "id,x\n1,2\n\n2,\n",
    "line 2: 3 cells, but the header has 2": "id,x\n1,2,5\n",
    "line 2: x is '1,234', where ',' may mark thousands": 'id,x\n1,"1,234"\n',
    "may mark thousands": "id;x\n1;1.234\n",
    "use one decimal mark": "id;x\n1;1,5\n2;1.5\n",
    "line 3: x is '1.200', where": "id;x\n1;1e-3\n2;1.200\n",
    "line 2: x is 'True'": "id,x\n1,True\n2,False\n",
    "line 2: x is '12": "id,x\n1,12\0\0\n",
    "line 4: x is 'z'": 'id,x\n"a\nb",1\n2,z\n',
    "line 2: seen is 'maybe'": "id,x,seen\n1,2,maybe\n",
    "line 3: the file ends inside a row": "id,x,seen\n1,2,1\n2,3",
    "line 2: a double quote": 'id,x\n"1,2\n3,4\n',
    "line 3: the text is not UTF-8": CLEAN.encode("cp1252"),
}


def read_content(directory, content):
    path = directory / "table.csv"
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return read_table(path, {"id": "text", "x": "number"}, {"seen": "flag"})


@pytest.mark.parametrize("variant", EQUIVALENT_FILES)
def test_equivalent_encodings_and_dialects_give_the_same_table(tmp_path, variant):
    table = read_content(tmp_path, EQUIVALENT_FILES[variant])
    assert table.to_dict("list") == {"id": ["007", "café"], "x": [1.5, -1200], "seen": [1, 0]}


@pytest.mark.parametrize("message", INVALID_FILES)
def test_error_names_file_line_and_cause(tmp_path, message):
    with pytest.raises(InputError, match=message) as exception_info:
        read_content(tmp_path, INVALID_FILES[message])
    assert "table.csv" in str(exception_info.value)


def test_absent_optional_cells_are_nan(tmp_path):
    table = read_content(tmp_path, "id,x,seen\nNA,2\n2,3,NA\n")
    assert table["seen"].isna().all()
    assert table["id"].tolist() == ["NA", "2"]


@given(st.lists(st.text("a=+-@'\",;\n é", min_size=1).filter(lambda s: s == s.strip()), min_size=1))
def test_formula_like_text_is_escaped_and_round_trips(tmp_path_factory, cells):
    path = tmp_path_factory.getbasetemp() / "written.csv"
    write_table(path, pd.DataFrame({"id": cells, "x": -1.5}))
    assert not pd.read_csv(path, dtype=str)["id"].str.match("[=+@-]").any()
    assert read_table(path, {"id": "text", "x": "number"})["id"].tolist() == cells


def test_interrupted_write_leaves_files_unchanged(tmp_path):
    (tmp_path / "old.txt").write_text("old")
    with pytest.raises(KeyboardInterrupt), write_file_atomically(tmp_path / "old.txt") as path:
        path.write_text("half")
        raise KeyboardInterrupt
    with (
        pytest.raises(KeyboardInterrupt),
        write_directory_atomically(tmp_path / "new" / "deep") as directory,
    ):
        (directory / "half.txt").touch()
        raise KeyboardInterrupt
    assert {path.name: path.read_text() for path in tmp_path.iterdir()} == {"old.txt": "old"}


def test_point_among_three_digit_integers_is_ambiguous(tmp_path):
    (tmp_path / "t.tsv").write_text("x\ty\n998\t1\n1.002\t2\n")
    with pytest.raises(InputError, match="line 3"):
        read_table(tmp_path / "t.tsv", {"x": "number"})


def read_as_workbook(path, *sheets, modify_sheet=lambda sheet: None):
    workbook = openpyxl.Workbook()
    workbook.remove(workbook.active)
    for rows in sheets:
        sheet = workbook.create_sheet()
        for row in rows:
            sheet.append(row)
    modify_sheet(sheet)
    workbook.save(path)
    return read_table(path, {"id": "text", "x": "number"}, {"seen": "flag"})


ROWS = [["My study"], [], ["ID", " x", "Seen"], [7, 1.002, True], [], ["café", 998, "no"]]


def test_workbook_keeps_row_numbers_and_zero_padded_ids(tmp_path):
    def format_sheet(sheet):
        sheet["A4"].number_format = "000"
        sheet.merge_cells("A1:C1")

    table = read_as_workbook(tmp_path / "t.xlsx", [["notes"]], ROWS, modify_sheet=format_sheet)
    assert table.to_dict("list") == {"id": ["007", "café"], "x": [1.002, 998], "seen": [1, 0]}
    assert table.index.tolist() == [4, 6]


@pytest.mark.parametrize(
    ("sheets", "modify_sheet", "cause"),
    [
        ([ROWS, ROWS], lambda sheet: None, "both have the columns"),
        (
            [ROWS],
            lambda sheet: sheet.cell(4, 3, "=B4>1"),
            "line 4: seen is a formula that has no value",
        ),
        (
            [ROWS],
            lambda sheet: sheet.cell(4, 2, "#DIV/0!"),
            "line 4: x is the spreadsheet's error #DIV",
        ),
        (
            [ROWS],
            lambda sheet: sheet.cell(4, 2, date(2020, 5, 1)),
            "line 4: x was converted to a date",
        ),
        ([ROWS], lambda sheet: sheet.merge_cells("C4:C6"), "line 5: seen is part of merged cells"),
        ([ROWS], lambda sheet: sheet.merge_cells("B4:C4"), "line 4: seen is part of merged cells"),
        ([ROWS], lambda sheet: sheet.merge_cells("A6:A7"), "line 7: id is part of merged cells"),
        ([ROWS], lambda sheet: sheet.cell(4, 1, "#NAME?"), "line 4: id is the spreadsheet's error"),
        ([ROWS], lambda sheet: sheet.cell(6, 2, "512,345"), "may mark thousands or decimals"),
        ([[["z"]], ROWS], lambda sheet: sheet.cell(3, 2, "u"), "has no column x:"),
    ],
)
def test_unreliable_workbook_cells_are_rejected(tmp_path, sheets, modify_sheet, cause):
    with pytest.raises(InputError, match=cause):
        read_as_workbook(tmp_path / "t.xlsx", *sheets, modify_sheet=modify_sheet)


def test_data_directory_reads_workbooks_like_csv(working_directory):
    run_command("data sample attributes --size 4 -o data")
    clean = pg.read_attributes("data")
    for name in "labels", "fixations":
        pd.read_csv(f"data/{name}.csv").to_excel(f"data/{name.title()}.xlsx", index=False)
    assert "keep one" in run_failing_command("gaze show data -o out")
    for path in working_directory.glob("data/*.csv"):
        path.unlink()
    converted = pg.read_attributes("data")
    assert converted.fixations.equals(clean.fixations)
    assert np.array_equal(converted.labels, clean.labels, equal_nan=True)
    run_command("gaze convert data/Fixations.xlsx --units image-pixels -o data/again.csv")
    assert pd.read_csv("data/again.csv")["x"].tolist() == clean.fixations.sort_index()["x"].tolist()
    assert "end the name in .csv" in run_failing_command(
        "gaze convert data/Fixations.xlsx -o a.xlsx"
    )


def test_text_equal_to_a_missing_marker_round_trips(tmp_path):
    cells = ["#REF!", "NA", "nan", "null", "'NA", "Nancy"]
    write_table(tmp_path / "t.csv", pd.DataFrame({"x": 1, "id": cells}))
    assert read_table(tmp_path / "t.csv", {"x": "number"}, {"id": "text"})["id"].tolist() == cells


def test_irregular_cells_outside_the_read_columns_are_ignored(tmp_path, caplog):
    def add_irregular_cells(sheet):
        sheet.merge_cells("A1:C2")
        sheet["A4"], sheet["A6"], sheet["D3"], sheet["D4"] = 1.001, 7, "sum", "=B4+B6"
        sheet["A6"].number_format = '"S"000;@'
        sheet["F5"] = "a note\nbeside the table"

    table = read_as_workbook(
        tmp_path / "t.xlsx", [["more rows"]], ROWS, modify_sheet=add_irregular_cells
    )
    assert table["id"].to_dict() == {4: "1.001", 6: "S007"}
    assert "and ignoring 'Sheet" in caplog.text and "columns that have no name" in caplog.text


def test_multiline_and_repeated_headers_keep_line_numbers(tmp_path):
    path = tmp_path / "t.csv"
    path.write_text('"Shiny\nor not";image\n1;a\n"SHINY\nOR NOT";Image\n0;b\n')
    table = read_table(path, {"image": "text"}, {"shiny_or_not": "flag"})
    assert table["shiny_or_not"].to_dict() == {3: 1, 6: 0}


def test_output_never_replaces_a_table_of_a_data_directory(working_directory):
    run_command("data sample gaze --size 2 -o data")
    run_command("data sample scenes --size 4 -o scenes")
    (working_directory / "data/Labels.xlsx").touch()
    (working_directory / "p1.csv").write_text("image,x,y\n0001.png,5,5\n")
    contents = {path: path.read_bytes() for path in working_directory.rglob("*.*")}
    convert = "gaze convert p1.csv --units image-pixels --images data/images -o"
    for output_path in "data/labels.csv", "data/fixations.tsv", "scenes/Objects.csv":
        assert "table of a data directory" in run_failing_command(
            f"importance label scenes -o {output_path}"
        )
        assert "table of a data directory" in run_failing_command(f"{convert} {output_path}")
    assert "is an input" in run_failing_command(f"{convert} data/images/0001.png")
    assert "--append" in run_failing_command(f"{convert} data/fixations.csv")
    assert contents == {path: path.read_bytes() for path in working_directory.rglob("*.*")}
    for _ in range(2):
        run_command(f"{convert} fixations.csv")
        run_command("importance label scenes -o labels.csv")
    (working_directory / "data/groups.xls").write_bytes(b"\xd0\xcf\x11\xe0")
    assert "workbook named .xlsx" in run_failing_command("gaze show data -o out")


NUMERIC_CELLS = [
    *("7", "998", "2.5", "2,5", "1.002", "1,002", "1000.125", "0,125", "1.234,5", "1e-3", " 4 "),
    *("0.1234567890123456789", "9" * 23, "", "NA", "nAn", "-nan", ".", "-", "inf", "True", "1e"),
]


@given(
    st.sampled_from(",;\t"),
    st.lists(st.tuples(*[st.sampled_from(NUMERIC_CELLS)] * 2), min_size=1, max_size=2),
)
def test_pandas_and_cellwise_number_parsing_agree(tmp_path_factory, separator, rows):
    path = tmp_path_factory.getbasetemp() / "numbers.csv"
    pd.DataFrame(rows, columns=["x", "y"]).to_csv(path, sep=separator, index=False)

    def read_values_or_error():
        try:
            return repr(read_table(path, {"x": "number", "y": "measure"}).to_dict())
        except InputError as error:
            return str(error)

    result = read_values_or_error()
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(tables, "_parse_with_numbers", lambda *_: None)
        assert result == read_values_or_error()


@pytest.mark.parametrize("mark", ".,")
def test_unambiguous_numbers_are_parsed_exactly_and_in_bulk(tmp_path, monkeypatch, mark):
    monkeypatch.setattr(tables, "parse_number", None)
    expected = np.append(np.random.default_rng(0).uniform(0, 1000, 500), np.nan)
    table = pd.DataFrame({"x": expected, "id": "a"})
    table.to_csv(tmp_path / "t.tsv", sep="\t", decimal=mark, na_rep="NaN", index=False)
    np.testing.assert_array_equal(read_table(tmp_path / "t.tsv", {"x": "measure"})["x"], expected)


def test_invalid_cell_after_the_parsers_first_chunk_has_its_line_number(tmp_path):
    with pytest.raises(InputError, match="line 300002: x is 'True'"):
        read_content(tmp_path, "id,x\n" + "a,1\n" * 300_000 + "a,True\n")
