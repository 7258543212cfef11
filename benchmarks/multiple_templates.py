"""Multiple templates (MT), from image files, beside a direct version on scikit-image and scipy."""

import os
import resource
from tempfile import TemporaryDirectory

import click
import numpy as np
from sklearn.metrics import f1_score

import pgm_gaze as pg
from benchmarks.peers.plain_mt import predict_plain_mt
from benchmarks.timing import describe_machine, measure_time
from pgm_gaze._utils.cross_validation import compute_mean_interval
from pgm_gaze.attributes.evaluation import split_balanced
from pgm_gaze.reports.printing import format_interval, print_table


@click.command()
@click.option("--data", help="CUB-GHA, or a data directory.  [default: synthetic]")
@click.option("--test-images", default=100, help="The peer recomputes features per template.")
def main(data: str | None, test_images: int) -> None:
    train, test = split_balanced(
        pg.read_attributes(data) if data else pg.sample_attributes(), 30, 0
    )
    test = test[np.sort(np.random.default_rng(0).permutation(len(test))[:test_images])]
    with TemporaryDirectory() as cache_directory:
        os.environ["PGM_GAZE_CACHE"] = cache_directory
        seconds, predictions = measure_time(
            lambda: pg.AttributeClassifier("mt").fit(train).predict(test) == 1
        )
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e3

    def predict_peer() -> np.ndarray:
        images = [pg.read_image(image) for image in [*train.images, *test.images]]
        parts = map(train.gaze_for, train.attributes)
        gaze = [[part.points(image) for image in range(len(train))] for part in parts]
        return predict_plain_mt(images, train.labels, gaze, len(train))

    peer_seconds, peer_predictions = measure_time(predict_peer)
    is_labelled = ~np.isnan(test.labels)
    f_scores, peer_f_scores = (
        np.array(
            [
                f1_score(t[k] == 1, p[k])
                for t, p, k in zip(test.labels.T, predicted.T, is_labelled.T, strict=True)
            ]
        )
        for predicted in (predictions, peer_predictions)
    )
    click.echo(f"Trained on {train}; {len(test)} test images; {describe_machine()}")
    rows = ("pgm_gaze", seconds, f_scores), ("plain", peer_seconds, peer_f_scores)
    print_table(
        ["MT", "Seconds", "Times ours", "Mean F"],
        ([name, f"{t:.1f}", f"{t / seconds:.1f}", f"{f.mean():.3f}"] for name, t, f in rows),
    )
    gain = f_scores - peer_f_scores
    interval = format_interval(
        gain.mean(), compute_mean_interval(gain, np.arange(len(gain))), "+.3f"
    )
    click.echo(f"Our F less the plain one, over attributes: {interval}. Our peak: {peak:.0f} MB.")


if __name__ == "__main__":
    main()
