"""The keys of model files.

Released files depend on these strings, so they never follow a renamed field or parameter. A
record's keys are listed in the order of its NamedTuple's fields.
"""

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

FORMAT_VERSION = 1
# Only a model that a reader of version 1 would misinterpret is written with version 2.
MAX_FORMAT_VERSION = 2

# The constructor's arguments, under "parameters" in the header, for each kind of model.
PARAMETERS = {
    "crf": (
        *("learner", "inference", "marginals", "pairwise", "submodular", "n_states"),
        *("class_weight", "C", "tol", "max_iter", "seed"),
    ),
    "importance": (
        "edges",
        "graph",
        "nodes",
        "inference",
        "marginals",
        "threshold",
        "C",
        "vocabulary",
        "seed",
    ),
    "mentions": ("graph", "without", "inference", "marginals", "threshold", "vocabulary", "seed"),
    "fixation": (
        "features",
        "grid",
        "edges",
        "surround",
        "samples",
        "inference",
        "marginals",
        "C",
        "seed",
    ),
    "attributes": (
        *("method", "features", "clusters", "chains", "template_blur", "template_mass"),
        *("template_rule", "portraits", "inference", "marginals", "seed"),
    ),
}

CRF_DIAGNOSTICS = "objective_", "dual_", "duality_gap_", "gap_is_proved_", "n_iter_", "converged_"
VOCABULARY_ENTRY = "name", "words", "plurals", "loose", "pronouns"
OBJECT_ENCODING = "names", "categories", "category_of_name", "poses", "expressions", "mean", "scale"
IMPORTANCE_WEIGHTS = "alpha", "beta", "bias", "edge", "divided"
PAIR_STATISTICS = "keys", "counts", "values"
MENTION_STATISTICS = "prior", "category_prior", "mean", "spread", "company", "column"
MENTION_WEIGHTS = "edges", "counts"
FIXATION_WEIGHTS = "unary", "threshold", "edge", "decay", "tilt"
FIXATION_CALIBRATION = "sigma", "knots", "heights", "centre_weight"

# The arrays of one fitted attribute: the name in memory, and the key after "INDEX/" in the file.
# k is the number of templates, and d the length of a descriptor.
ATTRIBUTE_ARRAYS = {
    "templates": "templates",  # (k, n_cells), boolean
    "coverage": "coverage",  # (k,), the mean fraction of the cells in a mask
    "calibration": "calibration",  # the slope and the intercept of Platt scaling
    "membership": "members",  # (n_training_images, k), the clusters that gave the templates
    # One SVM per mask
    "svm_weights": "weights",  # (k, d + 1), with the intercept last
    "mask_svms": "fixation_svms",  # (k, n_judd_features + 1), the unaries of the mask CRFs
    "mask_edge_weights": "fixation_edges",  # (k,)
    # Pooling by predicted gaze
    "gaze_weights": "gaze_readout",  # (n_channels,)
    "gaze_position_bias": "gaze_by_place",  # (n_cells,)
    "cell_mean": "cell_mean",  # (n_channels,)
    "part_centres": "parts",  # (n_parts, n_channels)
    # The mixture
    "parts_mean": "parts_mean",  # (n_parts, n_channels)
    "image_mean": "whole_mean",  # (d,)
    "component_means": "own_mean",  # (k, d)
    "component_centres": "centres",  # (k, n_parts * n_channels + d)
    "shared_weights": "shared_weights",  # (n_parts * n_channels + d,)
    "component_weights": "own_weights",  # (k, d)
    "intercepts": "intercepts",  # (k,)
    "component_bias": "popularity",  # (k,)
    # With portraits=True
    "mean_image": "mean_image",  # (size, size, 3)
    "weight_images": "weight_pictures",  # (k + 1, size, size), with the whole image's first
}


def encode_record(keys: Sequence[str], record: Iterable[Any], prefix: str = "") -> dict[str, Any]:
    """Convert a record to the entries that a model file stores.

    Parameters
    ----------
    keys : sequence of str
        One key for each field, in order.
    record : iterable
    prefix : str
        Prepended to each key.

    Returns
    -------
    dict
    """
    return {prefix + key: value for key, value in zip(keys, record, strict=True)}


def decode_record[Record](
    keys: Sequence[str],
    record_type: Callable[..., Record],
    stored: Mapping[str, Any],
    prefix: str = "",
) -> Record:
    """Build the record that `encode_record` stored.

    Parameters
    ----------
    keys : sequence of str
    record_type : callable
        Takes the fields positionally.
    stored : mapping
    prefix : str

    Returns
    -------
    record
    """
    return record_type(*(stored[prefix + key] for key in keys))
