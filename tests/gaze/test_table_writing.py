"""`gaze convert` never loses rows of an existing table, and never doubles them."""

import subprocess
from pathlib import Path

import pandas as pd
import pytest
from commands import PROGRAM, run_command, run_failing_command
from PIL import Image

pytestmark = pytest.mark.usefixtures("working_directory")
CONVERT = "gaze convert --screen 800x600 -o fixations.csv"


def write_export(name, x, header="image,x,y", prefix="a.png"):
    Path(name).parent.mkdir(exist_ok=True)
    Path(name).write_text(f"{header}\n{prefix},{x},50\n{prefix},{x + 100},50\n")
    return f"'{name}'"


def read_column(name):
    return pd.read_csv("fixations.csv")[name].tolist()


def test_same_export_may_be_converted_with_other_options():
    export = write_export("p1.csv", 10)
    run_command(f"{CONVERT} {export}")
    run_command(f"{CONVERT} {export} --placement 5,5,400,300 --drop-first")
    assert read_column("x") == [105]
    assert sorted(path.name for path in Path().iterdir()) == ["fixations.csv", "p1.csv"]


def test_edited_table_is_not_replaced():
    export = write_export("p1.csv", 10)
    run_command(f"{CONVERT} {export}")
    table = pd.read_csv("fixations.csv")
    for edited in (
        table.assign(note="blinked"),
        table.assign(pixels_per_degree=30),
        table.assign(trial="T17"),
        table.assign(valid=[0, 1]),
        table.assign(x=[11, 110]),
    ):
        edited.to_csv("fixations.csv", index=False)
        assert "would be lost" in run_failing_command(f"{CONVERT} {export}")
    table.to_csv("fixations.csv", index=False, sep=";")
    run_command(f"{CONVERT} {export} {write_export('p2.csv', 20)}")
    assert read_column("viewer") == ["p1", "p1", "p2", "p2"]


def test_rows_under_another_attribute_are_kept():
    header = "viewer,attribute,image,x,y"
    run_command(f"{CONVERT} {write_export('e.csv', 10, header, 'P1,open,a.png')}")
    export = write_export("e.csv", 10, header, "P1,pointy,a.png")
    assert "--append" in run_failing_command(f"{CONVERT} {export}")
    run_command(f"{CONVERT} {export} --append")
    assert read_column("attribute") == ["open", "open", "pointy", "pointy"]


@pytest.mark.parametrize(
    ("viewer", "image"), [("User 0", "a.png"), ("User 0", "b.png"), ("run", "a.png")]
)
def test_two_days_exports_of_one_name_are_neither_erased_nor_merged(viewer, image):
    run_command(f"{CONVERT} {write_export(f'monday/{viewer}.csv', 10)}")
    export = write_export(f"tuesday/{viewer}.csv", 20, prefix=image)
    assert "would be lost" in run_failing_command(f"{CONVERT} {export}")
    assert "--viewer" in run_failing_command(f"{CONVERT} {export} --append")
    run_command(f"{CONVERT} {export} --append --viewer second")
    assert read_column("viewer") == [viewer, viewer, "second", "second"]


def test_export_with_no_clock_is_appended_once():
    export = write_export("p1.csv", 10)
    for _ in range(2):
        run_command(f"{CONVERT} {export} --append")
    run_command(f"{CONVERT} {write_export('second.csv', 110)} --append --viewer p1")
    assert read_column("x") == [10, 110, 110, 210] and read_column("trial") == [1, 1, 2, 2]


@pytest.mark.parametrize(
    "old_table", ["Image,X,Y,Note\na.png,1.50,2,007\n", "image;x;y;Note\na.png;1,5;2;007\n"]
)
def test_appending_keeps_a_users_cells(old_table):
    Path("fixations.csv").write_text(old_table)
    run_command(f"{CONVERT} {write_export('p1.csv', 10)} --append")
    assert read_column("x") == [1.5, 10, 110]
    assert pd.read_csv("fixations.csv", dtype=str)["Note"][0] == "007"


def test_concurrent_appends_keep_every_row():
    exports = [write_export(f"p{number}.csv", 10) for number in range(3)]
    processes = [
        subprocess.Popen([PROGRAM, *CONVERT.split(), "--append", e.strip("'")]) for e in exports
    ]
    assert [process.wait() for process in processes] == [0, 0, 0]
    assert sorted(read_column("viewer")) == ["p0", "p0", "p1", "p1", "p2", "p2"]


@pytest.mark.parametrize("option", ["", "--append"])
def test_other_files_are_not_replaced(option):
    export = write_export("p1.csv", 10)
    Image.new("RGB", (800, 600)).save("a.png")
    Path("notes.csv").write_text("name,age\nAnn,30\n")
    command = f"gaze convert {export} {option} --screen 800x600"
    assert "is an input" in run_failing_command(f"{command} --image a.png -o a.png")
    for name in "a.png", "notes.csv":
        assert "would be lost" in run_failing_command(f"{command} -o {name}")
