"""Write the synthetic data sets as data directories."""

from pathlib import Path

import pandas as pd

from pgm_gaze.datasets.attributes import write_attributes
from pgm_gaze.datasets.directories import check_new_entries
from pgm_gaze.datasets.gaze import write_gaze
from pgm_gaze.datasets.layouts import OBJECTS, write_layouts
from pgm_gaze.datasets.scenes import write_scenes
from pgm_gaze.datasets.synthetic.attributes import sample_attributes
from pgm_gaze.datasets.synthetic.gaze import sample_gaze
from pgm_gaze.datasets.synthetic.landscapes import sample_landscapes
from pgm_gaze.datasets.synthetic.scenes import sample_scenes
from pgm_gaze.datasets.synthetic.schools import PLANTED_SCHOOLS, sample_schools
from pgm_gaze.io.outputs import write_file_atomically


def write_sample(kind: str, size: int, seed: int, directory: Path) -> object:
    """Generate a synthetic data set, and write it as a data directory.

    Parameters
    ----------
    kind : {"scenes", "gaze", "attributes", "schools", "landscapes"}
    size : int
        The number of scenes or images.
    seed : int
    directory : Path

    Returns
    -------
    Scenes, GazeData or AttributeData
    """
    if kind == "scenes":
        write_scenes(scenes := sample_scenes(size, seed), directory)
        return scenes
    if kind == "gaze":
        write_gaze(gaze := sample_gaze(size, seed), directory)
        return gaze
    if kind == "attributes":
        write_attributes(data := sample_attributes(size, seed), directory)
    elif kind == "schools":
        data, planted = sample_schools(size, seed)
        schools = pd.concat(planted, names=["attribute", "viewer"]).rename("school").reset_index()
        write_attributes(data, directory, {PLANTED_SCHOOLS: schools})
    else:
        data, layouts = sample_landscapes(size, seed)
        check_new_entries(directory, [OBJECTS])
        write_attributes(data, directory)
        with write_file_atomically(directory / OBJECTS) as staged_path:
            write_layouts(staged_path, data.names, layouts)
    return data
