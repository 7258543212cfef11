"""The fixation model's choices. This module has no imports, so that `--help` starts quickly."""

FEATURES = "judd", "dino"  # also the names of the shipped models
TEST_FRACTION = 0.2  # of the groups, for the held-out scores of `fit` and the experiment
