"""Readers and downloads, on files that the tests write and a server on loopback."""

import io
import threading
import zipfile
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest
from click.testing import CliRunner

import pgm_gaze as pg
from pgm_gaze.cli.main import main
from pgm_gaze.datasets.scenes import write_scenes

LAYOUTS = (
    "3\n0 2\nhb1_13s.png 3 13 100 200 1 1\nt_6s.png\t7\t6\t-20\t30\t0\t0\t\r\n"
    "0 0\n0 1\na_3s.png 4 3 5 6 2 0\n"
)
SENTENCES = "0\t0\tShe has a ball.\r\n\r\n1\t0\tAn empty scene.\n\n2\t0\tA goose. \n2\t1\tQuiet.\n"
PUBLISHED = {"Scenes_10020.txt": LAYOUTS, "SimpleSentences/SimpleSentences1_10020.txt": SENTENCES}
USER_TABLES = {
    "objects.csv": "scene,name,x,y\nb,cat,1,2\na,dog,3,4\nb,dog,5,6\n",
    "sentences.csv": "scene,sentence\nb,A cat.\n",
}


def write_files(directory, files):
    for name, text in files.items():
        if text is not None:
            (directory / name).parent.mkdir(exist_ok=True)
            (directory / name).write_bytes(text.encode())
    return directory


def test_reads_abstract_scenes_layout(tmp_path):
    scenes = pg.read_scenes(write_files(tmp_path, PUBLISHED))
    assert scenes.ids.tolist() == [0, 2]
    jenny = scenes.objects.iloc[0][["name", "category", "pose", "expression", "depth", "flip"]]
    assert jenny.tolist() == ["Jenny", "girl", "kick", "sad", 1, True]
    assert pg.label_importance(scenes).to_numpy().tolist() == [
        [0, 0, "Jenny", 1, 1],
        [0, 1, "football", 1, 1],
        [2, 0, "duck", 0.5, 1],
    ]


def test_reads_unsorted_tables_and_scenes_without_sentences(tmp_path):
    table = pg.label_importance(pg.read_scenes(write_files(tmp_path, USER_TABLES)))
    assert table.to_csv(index=False, header=False).split() == [
        "b,0,cat,1.0,1",
        "b,1,dog,0.0,0",
        "a,0,dog,,",
    ]


INVALID_DATA = {
    "truncated: it ends in scene 2 of 3": PUBLISHED | {"Scenes_10020.txt": LAYOUTS[:-8]},
    "line 4: the sprite's subtype 15 is out of range": PUBLISHED
    | {"Scenes_10020.txt": LAYOUTS.replace("\t7\t6", "\t7\t15")},
    "line 7: the sprite's type 8 is out of range": PUBLISHED
    | {"Scenes_10020.txt": LAYOUTS.replace(" 4 3", " 8 3")},
    "line 3: expected x, an integer, but found 'NaN'": PUBLISHED
    | {"Scenes_10020.txt": LAYOUTS.replace("100", "NaN")},
    "continues after the 2 scenes": PUBLISHED | {"Scenes_10020.txt": "2" + LAYOUTS[1:]},
    "cannot read .*SimpleSentences1": {"Scenes_10020.txt": LAYOUTS},
    "1_10020.txt is truncated": PUBLISHED
    | {"SimpleSentences/SimpleSentences1_10020.txt": SENTENCES[:12]},
    "contains neither": {},
    "cannot read .*sentences.csv": USER_TABLES | {"sentences.csv": None},
    "objects.csv has no rows": USER_TABLES | {"objects.csv": "scene,name,x,y\n"},
    "sentences.csv, line 2: scene c has no objects": USER_TABLES
    | {"sentences.csv": "scene,sentence\nc,Hi"},
    "has no group for scene a": USER_TABLES | {"groups.csv": "scene,group\nb,1\n"},
    "line 4: scene a is in two groups": USER_TABLES
    | {"groups.csv": "scene,group\nb,1\na,1\na,2\n"},
    "1001 objects; the limit is 1000": USER_TABLES
    | {"objects.csv": "scene,name,x,y\n" + "b,ant,1,1\n" * 1001},
}


@pytest.mark.parametrize("message", INVALID_DATA)
def test_invalid_data_reports_its_cause(tmp_path, message):
    with pytest.raises(pg.InputError, match=message):
        pg.read_scenes(write_files(tmp_path, INVALID_DATA[message]))


def test_synthetic_sample_is_deterministic_and_round_trips(tmp_path):
    scenes = pg.sample_scenes(30, seed=4)
    assert scenes.sentences.equals(pg.sample_scenes(30, seed=4).sentences)
    assert not scenes.sentences.equals(pg.sample_scenes(30, seed=5).sentences)
    write_scenes(scenes, tmp_path)
    reloaded, model = pg.read_scenes(tmp_path), pg.load_importance()
    assert reloaded.synthetic
    assert reloaded.groups.tolist() == scenes.groups.tolist()
    for tabulate in (pg.label_importance, model.predict_table):
        assert tabulate(reloaded).to_csv(index=False) == tabulate(scenes).to_csv(index=False)
    with pytest.raises(pg.InputError, match="exists already"):
        write_scenes(scenes, tmp_path)


def build_archive(files):
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as zipped:
        for name, text in files.items():
            zipped.writestr(f"AbstractScenes_v1.1/{name}", text)
    return buffer.getvalue()


VALID_ARCHIVE = build_archive(PUBLISHED | {"RenderedScenes/big.png": "", "../../escaped.txt": ""})
INVALID_RESPONSES = {  # expected message: status, body, declared length
    "cut short": (200, VALID_ARCHIVE[:100], len(VALID_ARCHIVE)),
    "truncated, damaged": (200, VALID_ARCHIVE[:100], 100),
    "damaged": (200, VALID_ARCHIVE.replace(b"goose", b"moose"), len(VALID_ARCHIVE)),
    "404": (404, b"", 0),
    "holds no Scenes_10020.txt": (200, build_archive({}), len(build_archive({}))),
}


@pytest.fixture
def fetch(tmp_path, monkeypatch):
    monkeypatch.setenv("PGM_GAZE_CACHE", str(tmp_path))
    monkeypatch.setenv("no_proxy", "127.0.0.1")

    def fetch_response(status, body, length):
        class Handler(BaseHTTPRequestHandler):
            def do_GET(self):
                self.send_response(status)
                self.send_header("Content-Length", str(length))
                self.end_headers()
                self.wfile.write(body)

        with HTTPServer(("127.0.0.1", 0), Handler) as server:
            threading.Thread(target=server.serve_forever, args=[0.01]).start()
            url = f"http://127.0.0.1:{server.server_port}/set.zip"
            result = CliRunner().invoke(main, ["data", "fetch", "abstract-scenes", "--url", url])
            server.shutdown()
        return result

    return fetch_response


def test_fetch_extracts_required_files_and_caches_them(fetch, tmp_path):
    with pytest.raises(pg.InputError, match="data fetch abstract-scenes"):
        pg.read_scenes("abstract-scenes")
    assert fetch(200, VALID_ARCHIVE, len(VALID_ARCHIVE)).stdout.strip() == str(
        tmp_path / "abstract-scenes"
    )
    extracted = {path.relative_to(tmp_path).as_posix() for path in tmp_path.rglob("*.*")}
    assert extracted == {f"abstract-scenes/{name}" for name in PUBLISHED}
    assert len(pg.read_scenes("abstract-scenes")) == 2
    assert fetch(404, b"", 0).exit_code == 0


@pytest.mark.parametrize("message", INVALID_RESPONSES)
def test_failed_download_writes_no_files(fetch, tmp_path, message):
    result = fetch(*INVALID_RESPONSES[message])
    assert result.exit_code == 2
    assert message in result.stderr
    assert not list(tmp_path.iterdir())
