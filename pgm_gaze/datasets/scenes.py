"""Read and write directories of scenes."""

from pathlib import Path

import pandas as pd

from pgm_gaze.datasets.directories import GROUPS_FILE, SYNTHETIC_MARKER_FILE, write_data_directory
from pgm_gaze.datasets.public import coco
from pgm_gaze.datasets.public.abstract_scenes import LAYOUT_FILE, read_abstract_scenes
from pgm_gaze.datasets.public.downloads import locate_dataset
from pgm_gaze.exceptions import InputError
from pgm_gaze.io.table_sources import find_table_file
from pgm_gaze.io.tables import read_table
from pgm_gaze.io.text_files import PathLike
from pgm_gaze.scenes.collection import (
    GROUP_COLUMNS,
    OBJECT_COLUMNS,
    OPTIONAL_OBJECT_COLUMNS,
    SENTENCE_COLUMNS,
    Scenes,
)

OBJECTS, SENTENCES = "objects.csv", "sentences.csv"
TABLES = OBJECTS, SENTENCES, GROUPS_FILE


def read_scenes(data: PathLike, with_sentences: bool = True) -> Scenes:
    """Read scenes: their objects and, optionally, the sentences that describe them.

    Parameters
    ----------
    data : path-like
        A directory with objects.csv, the directory of Abstract Scenes or COCO, or the name of a
        fetched data set.
    with_sentences : bool
        If false, read only the objects, which suffices for prediction.

    Returns
    -------
    Scenes

    Raises
    ------
    InputError
        If the directory has none of these layouts, or a table is invalid.

    Examples
    --------
    >>> from pathlib import Path
    >>> import pgm_gaze as pg
    >>> _ = Path("objects.csv").write_text("scene,name,x,y\\npark,dog,10,20\\npark,ball,30,25\\n")
    >>> pg.read_scenes(".", with_sentences=False).objects["name"].tolist()
    ['dog', 'ball']
    """
    directory = locate_dataset(data)
    object_path, sentence_path, group_path = (find_table_file(directory, name) for name in TABLES)
    if object_path.exists():
        objects = read_table(object_path, OBJECT_COLUMNS, OPTIONAL_OBJECT_COLUMNS)
        sentences = read_table(sentence_path, SENTENCE_COLUMNS) if with_sentences else None
        has_groups = with_sentences and group_path.exists()
        groups = read_table(group_path, GROUP_COLUMNS) if has_groups else None
        return Scenes(
            objects, sentences, groups, synthetic=(directory / SYNTHETIC_MARKER_FILE).exists()
        )
    for layout_path in _list_layout_files(directory):
        return read_abstract_scenes(layout_path.parent, with_sentences)
    if instances := coco.list_instance_files(directory):
        return coco.read_coco(instances, with_sentences)
    raise InputError(
        f"{directory} contains neither {OBJECTS} nor {LAYOUT_FILE} (Abstract Scenes) "
        "nor COCO's instances"
    )


def list_scene_files(data: PathLike) -> list[Path]:
    """List the files that `read_scenes` may read, which no output may replace.

    Parameters
    ----------
    data : path-like

    Returns
    -------
    list of Path
    """
    directory = locate_dataset(data)
    instances = coco.list_instance_files(directory)
    roots = [path.parent for path in _list_layout_files(directory)]
    texts = [path for root in roots for path in [root / LAYOUT_FILE, *root.glob("*/*.txt")]]
    return [
        *(find_table_file(directory, name) for name in TABLES),
        *texts,
        *instances,
        *map(coco.get_captions_path, instances),
    ]


def _list_layout_files(directory: Path) -> list[Path]:
    """Search one level deep too, since the published archive unpacks into a subdirectory."""
    return [*directory.glob(LAYOUT_FILE), *directory.glob(f"*/{LAYOUT_FILE}")]


def write_scenes(scenes: Scenes, directory: PathLike) -> None:
    """Write the three tables that `read_scenes` reads. No file is replaced."""
    objects = scenes.objects[[*OBJECT_COLUMNS, *OPTIONAL_OBJECT_COLUMNS]].astype({"flip": int})
    tables = {
        OBJECTS: objects.dropna(axis=1, how="all").convert_dtypes(),
        SENTENCES: scenes.sentences[list(SENTENCE_COLUMNS)],
        GROUPS_FILE: pd.DataFrame({"scene": scenes.ids, "group": scenes.groups}),
    }
    write_data_directory(directory, tables, {}, scenes.synthetic)
