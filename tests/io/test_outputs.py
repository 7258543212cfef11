"""No output replaces an input, or data that its command cannot generate again."""

import os
import resource
import shutil
import subprocess
from pathlib import Path

import pytest
from commands import PROGRAM, run_command, run_failing_command
from PIL import Image

import pgm_gaze as pg

pytestmark = pytest.mark.usefixtures("working_directory")

STORED_DIRECTORY = Path(__file__).parent.parent / "format_1"
OUTPUT_PATHS = {
    "gaze show gaze -o out": "out/0000.png",
    "gaze convert export.csv --image a.png -o out/f.csv": "out/f.csv",
    "fixation predict gaze/images/0000.png -o out": "out/0000.npy",
    "fixation predict gaze/images/0001.png -o out": "out/0001.region.png",
    "importance label scenes -o out/t.csv": "out/t.csv",
    "importance predict scenes -o out/t.tsv": "out/t.tsv",
    "importance sets scenes -o out/t.csv": "out/t.csv",
    "importance why scenes --scene 1 -o out/why.png": "out/why.png",
    "importance fit scenes --edges none -o out/m": "out/m",
    "attributes predict gaze/images --model attributes.model -o out/t.csv": "out/t.csv",
    "experiment importance --data scenes -o out": "out/scene_1.png",
}


@pytest.fixture(autouse=True)
def create_inputs(working_directory):
    run_command("data sample gaze --size 2 -o gaze")
    run_command("data sample scenes --size 50 -o scenes")
    shutil.copy(STORED_DIRECTORY / "attributes.model", ".")
    Path("export.csv").write_text("x,y\n20,30\n")
    Path("out").mkdir()


@pytest.mark.parametrize(("command", "output_path"), OUTPUT_PATHS.items())
def test_command_replaces_only_its_earlier_output_and_preserves_the_mode(command, output_path):
    path = Path(output_path)
    if path.suffix == ".png":
        shutil.copy("gaze/images/0001.png", path)
    else:
        path.write_text("participant,consent\nP01,yes\n")
    user_content = path.read_bytes()
    assert path.name in run_failing_command(command)
    assert path.read_bytes() == user_content

    path.unlink()
    run_command(command)
    path.chmod(0o600)
    inode = path.stat().st_ino
    run_command(command)
    assert path.stat().st_ino != inode and path.stat().st_mode & 0o777 == 0o600

    path.chmod(0o400)
    assert "read-only" in run_failing_command(command)


def test_edited_outputs_and_those_of_other_commands_are_not_replaced():
    run_command("gaze show gaze -o out")
    assert "would be lost" in run_failing_command("fixation predict gaze/images -o out")
    content = Path("out/0000.png").read_bytes()
    Path("out/0000.png").write_bytes(content[:-20] + bytes([content[-20] ^ 1]) + content[-19:])
    assert "0000.png" in run_failing_command("gaze show gaze -o out")
    run_command("importance label scenes -o t.csv")
    Path("t.csv").write_text(Path("t.csv").read_text().replace("important\n", "important,notes\n"))
    assert "would be lost" in run_failing_command("importance label scenes -o t.csv")
    assert "would be lost" in run_failing_command("importance fit scenes -o attributes.model")


def test_input_is_recognised_through_links():
    run_command("fixation predict gaze/images/0000.png -o out")
    Path("linked").mkdir()
    os.link("out/0000.png", "linked/0000.png")
    assert "is an input" in run_failing_command("fixation predict linked/0000.png -o out")


def test_convert_does_not_replace_an_image():
    Image.new("RGB", (50, 50)).save("a.png")
    assert "a.png" in run_failing_command("gaze convert export.csv --image a.png -o a.png")
    assert pg.read_image("a.png").shape == (50, 50, 3)


def test_python_writers_replace_only_their_earlier_outputs():
    graph, model = (
        pg.FactorGraph.potts([[0, 1]], [], 1),
        pg.CRF.load(STORED_DIRECTORY / "crf.model"),
    )
    writers = [
        model.save,
        lambda path: pg.write_uai(graph, path),
        lambda path: pg.write_evidence({0: 1}, path),
    ]
    for index, write in enumerate(writers):
        write(f"out/{index}")
        write(f"out/{index}")
        with pytest.raises(pg.InputError, match="would be lost"):
            write("export.csv")


def test_rerun_removes_only_stale_figures_of_the_same_command():
    run_command("attributes show attributes.model -o out")
    [current, *_] = paths = sorted(Path("out").iterdir())
    shutil.copy(current, "out/9_removed_attribute.png")
    shutil.copy("gaze/images/0000.png", "out/9_photograph.png")
    run_command("attributes show attributes.model -o out")
    assert sorted(Path("out").iterdir()) == [*paths, Path("out/9_photograph.png")]


@pytest.mark.parametrize(
    ("command", "output_path"),
    [
        ("importance label scenes -o out/t.csv", "out/t.csv"),
        ("gaze show gaze -o out", "out/0000.png"),
        ("fixation predict gaze/images/0000.png -o out", "out/0000.npy"),
    ],
)
def test_failed_write_names_the_output_and_keeps_the_old_file(command, output_path):
    run_command(command)
    content = Path(output_path).read_bytes()
    result = subprocess.run(
        [PROGRAM, *command.split()],
        capture_output=True,
        text=True,
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (1000, 1000)),
    )
    assert result.returncode == 2 and f"{output_path}: File too large" in result.stderr
    assert Path(output_path).read_bytes() == content and not list(Path().rglob(".partial-*"))
