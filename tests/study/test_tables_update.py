"""Updating the study's tables preserves everything that the recordings do not contain."""

import shutil
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path

import pandas as pd
import pytest
from commands import run_command, run_failing_command
from studies import create_plan, create_report, simulate_viewer

import pgm_gaze as pg
from pgm_gaze._utils.progress import log_note_once
from pgm_gaze.io.outputs import lock_output
from pgm_gaze.study.plan import read_plan
from pgm_gaze.study.report import write_report
from pgm_gaze.study.running import Study

FIXATIONS, ANSWERS, QUALITY = (Path(f"study/{n}.csv") for n in ("fixations", "answers", "quality"))
FORMAT_1_STUDY = Path(__file__).parent.parent / "format_1/study"


@pytest.fixture
def study(working_directory):
    create_plan(2, screening=0, checks=0, blocks=1)
    with closing(Study(read_plan(Path("study")))) as study:
        yield study


def read_cells(path, **options):
    return pd.read_csv(path, dtype=str, keep_default_na=False, **options)


def append_rows(path, rows):
    pd.concat([read_cells(path), rows]).to_csv(path, index=False)


def test_rows_from_gaze_convert_survive_the_server_and_the_report(study):
    image = simulate_viewer(study).steps[0]["image"]
    Path("export.csv").write_text("x,y,duration_ms\n10,20,300\n30,40,250\n")
    options = f"--image {image} --screen 140x140 --viewer guest --append"
    run_command(f"gaze convert export.csv {options} -o {FIXATIONS}")
    expected = read_cells(FIXATIONS).query("viewer == 'guest'").to_numpy().tolist()
    simulate_viewer(study)
    run_command("study report study")
    table = read_cells(FIXATIONS)
    assert table["viewer"].value_counts().to_dict() == {"v001": 4, "v002": 4, "guest": 2}
    assert table.query("viewer == 'guest'").to_numpy().tolist() == expected


def test_appended_rows_keep_their_additional_columns_as_text(study):
    simulate_viewer(study)
    rows = read_cells(FIXATIONS)[:2].assign(source="", trial="01", fixation_index=["0", "1"])
    rows = rows.assign(image_onset_ms="1e3", frame_width="140.0", condition=["NA", "'=1+1"])
    append_rows(FIXATIONS, rows)
    simulate_viewer(study)
    run_command("study report study")
    assert read_cells(FIXATIONS)[8:].to_dict("records") == rows.to_dict("records")


@pytest.mark.parametrize("path", [FIXATIONS, ANSWERS, QUALITY], ids=str)
def test_added_rows_and_columns_survive_reordering_and_reformatting(study, path):
    simulate_viewer(study)
    table = pd.read_csv(path).assign(Comment=lambda table: [f"={i}" for i in table.index])
    row_count = len(table)
    table = pd.concat([table, pd.DataFrame({"viewer": ["NA"], "Comment": ["007"]})])
    table[table.columns[::-1]].to_csv(path, index=False, float_format="%.4f")
    expected = read_cells(path)
    simulate_viewer(study)
    table = read_cells(path)
    assert list(table) == list(expected) and len(table) == 2 * row_count + 1
    assert table.query("viewer != 'v002'")["Comment"].tolist() == expected["Comment"].tolist()
    shutil.rmtree("study/recordings/v001")
    run_command("study report study")
    assert read_cells(path)["viewer"].tolist() == ["v002"] * row_count + ["NA"]


@pytest.mark.parametrize("path", [FIXATIONS, ANSWERS], ids=str)
def test_another_studys_rows_outlive_a_deleted_viewer_with_the_same_id(study, path, caplog):
    log_note_once.cache_clear()
    shutil.copytree("study", "other")
    simulate_viewer(study)
    with closing(Study(read_plan(Path("other")))) as other_study:
        for _ in range(2):
            simulate_viewer(other_study, gaze=(0.2, 0.3), answer=lambda image: 0)
    other_rows = read_cells(Path("other", path.name))
    pd.concat([other_rows, read_cells(path)]).to_csv(path, index=False)
    assert simulate_viewer(study).viewer == "v003"
    assert len(read_cells(path)) == 16 and "viewer ids (v001)" in caplog.text
    for viewer in "v001", "v003":
        shutil.rmtree(f"study/recordings/{viewer}")
    run_command("study report study")
    assert read_cells(path).equals(other_rows)


def test_edited_cells_are_kept_and_deleted_rows_are_restored(study):
    simulate_viewer(study)
    expected = read_cells(FIXATIONS)
    expected.loc[1, ["x", "valid", "flag"]] = "12.5", "0", "sneezed"
    expected.drop(index=2).to_csv(FIXATIONS, index=False)
    for _ in range(2):
        run_command("study report study")
        assert read_cells(FIXATIONS).equals(expected)
    shutil.rmtree("study/recordings/v001")
    run_command("study report study")
    assert read_cells(FIXATIONS).empty


def test_a_table_saved_with_decimal_commas_stays_readable(study):
    simulate_viewer(study, gaze=(0.51, 0.5))
    pd.read_csv(FIXATIONS).to_csv(FIXATIONS, sep=";", decimal=",", index=False)
    simulate_viewer(study, gaze=(0.51, 0.5))
    assert pg.read_gaze("study").fixations["x"].tolist() == [71.4] * 8


def test_a_table_ahead_of_its_snapshot_gets_no_duplicates(study):
    simulate_viewer(study)
    snapshots = {path: path.read_bytes() for path in Path("study/recordings").glob("*.csv")}
    simulate_viewer(study)
    expected = [path.read_text() for path in (FIXATIONS, ANSWERS, QUALITY)]
    assert len(snapshots) == 3
    for path, content in snapshots.items():
        path.write_bytes(content)
    run_command("study report study")
    assert [path.read_text() for path in (FIXATIONS, ANSWERS, QUALITY)] == expected


def test_a_format_1_study_keeps_added_rows_and_drops_a_deleted_viewer(working_directory):
    shutil.copytree(FORMAT_1_STUDY, "study")
    first_row = read_cells(FIXATIONS)[:1]
    append_rows(
        FIXATIONS, pd.concat([first_row.assign(viewer="v002"), first_row.assign(source="")])
    )
    shutil.rmtree("study/recordings/v001")
    run_command("study report study")
    remaining = read_cells(FIXATIONS)[["viewer", "source"]].to_numpy().tolist()
    assert remaining == [["v002", "mouse"], ["v001", ""]]
    assert read_cells(ANSWERS).empty and read_cells(QUALITY).empty


def test_a_viewer_deleted_while_the_server_runs_stays_deleted(study):
    simulate_viewer(study)
    shutil.rmtree("study/recordings/v001")
    simulate_viewer(study)
    for path in Path("study").rglob("*.csv"):
        assert "v001" not in path.read_text()


def test_a_users_quality_table_is_not_replaced(study):
    simulate_viewer(study)
    QUALITY.write_text("viewer,glasses\nv001,yes\n")
    assert simulate_viewer(study).status == "finished"
    for command in "study report study", "study run study --port 0":
        assert "quality.csv is not the study's table" in run_failing_command(command)
    assert QUALITY.read_text() == "viewer,glasses\nv001,yes\n"


def test_the_report_waits_for_a_concurrent_append(study):
    simulate_viewer(study)
    with ThreadPoolExecutor(1) as executor, lock_output(FIXATIONS):
        future = executor.submit(write_report, Path("study"))
        with pytest.raises(TimeoutError):
            future.result(0.5)
        append_rows(FIXATIONS, pd.DataFrame({"viewer": ["guest"]}))
    assert len(future.result()) == 1
    assert read_cells(FIXATIONS)["viewer"].tolist() == ["v001"] * 4 + ["guest"]


def test_the_report_prints_long_times_without_an_exponent(study):
    study.finish_step(study.start_session(), 0, create_report(response_ms=10_590))
    assert " 10590 |" in run_command("study report study").stdout
