"""Validate the graphs, chains and grids that `CRF` takes, and concatenate them."""

from collections.abc import Sequence
from math import prod
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy import sparse

from pgm_gaze._utils.array_types import Floats, Ints
from pgm_gaze._utils.ragged import compute_offsets
from pgm_gaze.exceptions import InputError
from pgm_gaze.graph.checks import check_shape, convert_indices, convert_numbers, is_pandas
from pgm_gaze.graph.evidence import UNOBSERVED
from pgm_gaze.graph.grid import build_grid_edges
from pgm_gaze.graph.pairwise import check_edges, count_axes

type Features = ArrayLike | sparse.sparray | sparse.spmatrix
type SampleList = Sequence[Features | Sequence[Features]] | NDArray[np.generic]
type LabelList = Sequence[ArrayLike] | NDArray[np.generic]
type ColumnNames = dict[str, list[str] | None]  # the fields of `FeatureNames`


class FeatureNames(NamedTuple):
    """The column names of data frames, in the order of the weights. None for arrays."""

    nodes: list[str] | None = None
    edges: list[str] | None = None


class Samples(NamedTuple):
    """The concatenated nodes and edges of all samples."""

    shapes: list[tuple[int, ...]]  # of each sample's labels
    sizes: Ints
    node_features: Floats | sparse.csr_array  # (n_nodes, n_node_features)
    edges: Ints  # nodes are numbered across the samples
    edge_features: Floats  # one column of 1 if the samples have none
    has_edge_features: bool
    are_chains: bool
    feature_names: FeatureNames

    def split_rows(self, rows: Floats | Ints) -> NDArray[np.object_]:
        """Convert an array with a row for each node to an array for each sample."""
        parts = zip(np.split(rows, self.sizes.cumsum()[:-1]), self.shapes, strict=True)
        shaped = (part.reshape(shape + rows.shape[1:]) for part, shape in parts)
        return np.fromiter(shaped, object, len(self.shapes))


def read_samples(X: SampleList, feature_names: FeatureNames | None = None) -> Samples:
    """Validate `X`. Data frames are aligned to `feature_names`, or else to the first sample's."""
    if is_pandas(X, "DataFrame") or sparse.issparse(X):
        raise InputError(f"X must be a list of samples, not one {type(X).__name__}; pass [X]")
    if not len(X):
        raise InputError("X is empty; expected at least one sample")
    names = (feature_names or FeatureNames())._asdict()
    parsed = [_read_sample(sample, f"sample {index}", names) for index, sample in enumerate(X)]
    nodes, edge_lists, edge_parts, is_chain = zip(*parsed, strict=True)
    for index, (node_part, edge_part) in enumerate(zip(nodes, edge_parts, strict=True)):
        if node_part.shape[-1] != nodes[0].shape[-1]:
            raise InputError(f"samples 0 and {index} have different numbers of node features")
        if (edge_part is None) != (edge_parts[0] is None):
            raise InputError(f"only one of samples 0 and {index} has edge features")
    shapes = [part.shape[:-1] for part in nodes]
    sizes, edges = np.array(list(map(prod, shapes))), np.concatenate(edge_lists)
    check_edges(edges, compute_offsets(list(map(len, edge_lists))), compute_offsets(sizes))
    features = [part for part in edge_parts if part is not None and (len(part) or not len(edges))]
    if len(widths := {part.shape[1] for part in features}) > 1 or 0 in widths:
        raise InputError(f"the samples have {sorted(widths)} edge features; expected one count > 0")
    rows = [part.reshape(size, part.shape[-1]) for part, size in zip(nodes, sizes, strict=True)]
    is_sparse = any(map(sparse.issparse, rows))
    return Samples(
        shapes,
        sizes,
        sparse.vstack(list(map(_convert_to_csr, rows))) if is_sparse else np.concatenate(rows),
        edges,
        np.concatenate(features) if features else np.ones((len(edges), 1)),
        bool(features),
        all(is_chain),
        FeatureNames(**names),
    )


def _convert_to_csr(matrix: Features) -> sparse.csr_array:
    return matrix if isinstance(matrix, sparse.csr_array) else sparse.csr_array(matrix)


def _read_sample(
    sample: Any, label: str, names: ColumnNames
) -> tuple[Floats | sparse.csr_array, Ints, Floats | None, bool]:
    """Return the node features, the edges, their features, and whether the sample is a chain."""
    is_array = sparse.issparse(sample) or (
        isinstance(sample, np.ndarray) and sample.dtype != object
    )
    if not is_array and (not hasattr(sample, "__len__") or not len(sample)):
        raise InputError(f"{label} is neither an array of node features nor a tuple of arrays")
    nodes, *rest = [sample] if is_array or count_axes(sample) == 2 else sample
    node_label, edge_label = f"the node features of {label}", f"the edge features of {label}"
    nodes = _convert_features(_align_columns(nodes, names, "nodes", node_label), node_label, True)
    if nodes.ndim == 3 and len(rest) in (0, 2):
        h, w, _ = nodes.shape
        if not rest:
            return nodes, build_grid_edges(1, h, w), None, False
        right, down = (_convert_features(part, edge_label) for part in rest)
        width = right.shape[2:3] or (1,)
        check_shape(right, f"the right edges of {label}", (h, w - 1, *width), (h, w - 1))
        check_shape(down, f"the down edges of {label}", (h - 1, w, *right.shape[2:]))
        rows = [right.reshape(h * (w - 1), *width), down.reshape((h - 1) * w, *width)]
        return nodes, build_grid_edges(1, h, w), np.concatenate(rows), False
    if nodes.ndim != 2 or len(rest) > 2:
        raise InputError(
            f"{label} must be (node_features, edges[, edge_features]) with node_features (n, f); "
            "a chain's (n, f); a grid's (h, w, f); or (grid, right_features, down_features)"
        )
    if not rest:
        return nodes, np.add.outer(np.arange(nodes.shape[0] - 1), [0, 1]), None, True
    edges = convert_indices(rest[0], f"the edges of {label}")
    if edges.size:
        check_shape(edges, f"the edges of {label}", (len(edges), 2))
    edges = edges.reshape(-1, 2)
    if len(rest) == 1:
        return nodes, edges, None, False
    features = _convert_features(_align_columns(rest[1], names, "edges", edge_label), edge_label)
    features = features[:, None] if features.ndim == 1 else features
    check_shape(features, edge_label, (len(edges), *features.shape[1:2]))
    return nodes, edges, features, False


def _align_columns(features: Features, names: ColumnNames, key: str, label: str) -> Features:
    """Order a data frame's columns as `names[key]`, which the first data frame sets if None."""
    if not hasattr(features, "columns"):
        return features
    columns = list(map(str, features.columns))
    expected = names[key] = names[key] or columns
    if columns != expected and (
        sorted(columns) != sorted(expected) or len(set(columns)) < len(columns)
    ):
        missing, unexpected = set(expected) - set(columns), set(columns) - set(expected)
        raise InputError(
            f"{label} must have each of the model's columns once: "
            f"missing {sorted(missing)}, unexpected {sorted(unexpected)}"
        )
    try:
        array = np.asarray(features, dtype=float)  # columns of mixed types would give objects
    except TypeError, ValueError:
        raise InputError(f"{label} must hold real numbers in every column") from None
    indices = {name: index for index, name in enumerate(columns)}
    return array if columns == expected else array[:, [indices[name] for name in expected]]


def _convert_features(features: Any, label: str, keep_sparse: bool = False) -> Any:
    """Return finite floats: a `csr_array` for sparse input with `keep_sparse`, or an ndarray."""
    if hasattr(features, "toarray"):
        matrix = _convert_to_csr(features)
        _convert_features(matrix.data, label)
        return (matrix if keep_sparse else matrix.toarray()).astype(float, copy=False)
    if not np.isfinite(array := convert_numbers(features, label)).all():
        raise InputError(f"{label} contain NaN or infinity")
    return array.astype(float, copy=False)


def read_labels(y: LabelList, samples: Samples, is_training: bool = False) -> Ints:
    """Return one label for each node of `samples`, with -1 where `y` is -1 or NaN."""
    if len(y) != len(samples.shapes):
        raise InputError(f"X has {len(samples.shapes)} samples, but y has {len(y)}")
    parts = [convert_numbers(part, f"y[{index}]") for index, part in enumerate(y)]
    for index, (part, shape) in enumerate(zip(parts, samples.shapes, strict=True)):
        check_shape(part, f"y[{index}]", shape)
    values = np.concatenate(parts, axis=None).astype(float)
    labels = convert_indices(np.where(np.isnan(values), UNOBSERVED, values), "y")
    if labels.min(initial=0) < UNOBSERVED or labels.max(initial=UNOBSERVED) == UNOBSERVED:
        raise InputError("y must contain states from 0 up, and -1 only for an unobserved label")
    observed = labels[labels != UNOBSERVED]
    has_one_class = observed.min() == observed.max() and (is_training or observed[0] == 1)
    if has_one_class and (values == UNOBSERVED).any():
        raise InputError(
            f"y contains only -1 and {observed[0]}, but -1 means unobserved. Encode two classes as "
            "0 and 1, as in `labels > 0`; or mark unobserved labels with NaN"
        )
    return labels
