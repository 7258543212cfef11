"""Judd's features beside a plain version on pyrtools and scipy.ndimage."""

import click
import cv2
import numpy as np

import pgm_gaze as pg
from benchmarks.peers.plain_judd import compute_plain_features
from benchmarks.timing import describe_machine, measure_time
from pgm_gaze.reports.printing import print_table
from pgm_gaze.vision.faces import find_faces, prepare_grey_image
from pgm_gaze.vision.judd import NAMES, SIDE, compute_low_level_features
from pgm_gaze.vision.maps import resize_map

IMAGE_COUNT = 20


@click.command()
@click.option("--data", help="A directory of images and gaze.  [default: synthetic]")
def main(data: str | None) -> None:
    gaze = pg.read_gaze(data) if data else pg.sample_gaze(IMAGE_COUNT)
    images = [pg.read_image(image) for image in gaze.images[-IMAGE_COUNT:]]
    resized_images = [resize_map(image, (SIDE, SIDE)) for image in images]
    seconds, features = measure_time(
        lambda: [compute_low_level_features(image) for image in resized_images], 3
    )
    peer_seconds, peer_features = measure_time(
        lambda: [compute_plain_features(image) for image in resized_images]
    )
    threads = cv2.getNumThreads()
    face_seconds, _ = measure_time(
        lambda: [find_faces(prepare_grey_image(image)) for image in images]
    )
    click.echo(f"{len(images)} {'synthetic ' * gaze.synthetic}images; {describe_machine()}")
    rows = {
        "pgm_gaze": seconds,
        "pyrtools, scipy.ndimage": peer_seconds,
        f"faces ({threads} threads)": face_seconds,
    }
    print_table(
        ["Features", "ms an image", "Times ours"],
        ([name, f"{1e3 * t / len(images):.1f}", f"{t / seconds:.1f}"] for name, t in rows.items()),
    )
    difference, std = np.array(features) - peer_features, np.std(peer_features, axis=(0, 2, 3))
    error = np.sqrt(np.square(difference).mean(axis=(0, 2, 3))) / std
    click.echo(
        f"Root mean square difference over the feature's std: median {np.median(error):.1e}, "
        f"largest {error.max():.1e} ({NAMES[error.argmax()]})"
    )


if __name__ == "__main__":
    main()
