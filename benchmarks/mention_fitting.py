"""Fitting the learned importance model beside boosted trees on its features; and how it scales."""

import sys

import click
import numpy as np
from sklearn.ensemble import HistGradientBoostingClassifier

import pgm_gaze as pg
from benchmarks.timing import describe_machine, measure_time, run_process
from pgm_gaze._utils.ragged import compute_segment_ids, gather_segments
from pgm_gaze.reports.printing import print_table
from pgm_gaze.scenes.mentions import compute_memberships

FIT_SCRIPT = "import sys, pgm_gaze as pg; pg.MentionCRF().fit(pg.sample_scenes(int(sys.argv[1])))"


@click.command()
@click.option(
    "--data", help="Abstract Scenes, COCO or a directory of tables.  [default: synthetic]"
)
@click.option("--scenes", default=2000, help="For scaling, beside ten times as many.")
def main(data: str | None, scenes: int) -> None:
    pg.MentionCRF().fit(pg.sample_scenes(20))  # so that compiling is not timed
    data_scenes = (pg.read_scenes(data) if data else pg.sample_scenes(scenes)).described()
    our_seconds, model = measure_time(lambda: pg.MentionCRF().fit(data_scenes))
    objects, start = gather_segments(
        data_scenes.object_offsets, compute_segment_ids(data_scenes.sentence_offsets)
    )
    rows = model.compute_node_features(data_scenes)[:, model.ensemble_["used"]][objects]
    memberships = compute_memberships(data_scenes, model.vocabulary_)[
        compute_segment_ids(start), objects
    ]
    labels = memberships > np.random.default_rng(0).random(len(memberships))
    peer_seconds, _ = measure_time(
        lambda: HistGradientBoostingClassifier(max_iter=300, early_stopping=False).fit(rows, labels)
    )
    click.echo(f"{data_scenes}; {describe_machine()}")
    times = {
        "MentionCRF, from the sentences": our_seconds,
        f"boosted trees on {len(rows):,} rows": peer_seconds,
    }
    print_table(
        ["Fit", "Seconds", "Times the trees"],
        ([n, f"{t:.1f}", f"{t / peer_seconds:.2f}"] for n, t in times.items()),
    )
    for size in scenes, 10 * scenes:
        seconds, peak = run_process([sys.executable, "-c", FIT_SCRIPT, str(size)])
        click.echo(f"{size:,} synthetic scenes: {seconds:.0f} s, {peak:.0f} MB")


if __name__ == "__main__":
    main()
