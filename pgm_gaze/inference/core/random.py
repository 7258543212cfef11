"""Random numbers for kernels. Each graph has a stream, so threads do not affect results."""

import numpy as np
from numpy.typing import NDArray

from pgm_gaze._utils.array_types import Floats
from pgm_gaze._utils.jit import inline
from pgm_gaze.inference.core.logspace import find_argmax

Streams = NDArray[np.uint64]  # one word of state for each graph


@inline
def draw_uniform(streams: Streams, graph: int) -> float:
    """Return the next number in [0, 1), by SplitMix64 (Steele, Lea and Flood, 2014)."""
    streams[graph] += np.uint64(0x9E3779B97F4A7C15)
    z = streams[graph]
    z = (z ^ (z >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    z = (z ^ (z >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return ((z ^ (z >> np.uint64(31))) >> np.uint64(11)) * 2.0**-53


def create_streams(seed: int, count: int) -> Streams:
    """Return the initial states of `count` independent streams."""
    return np.random.default_rng(seed).integers(2**64, size=count, dtype=np.uint64)


@inline
def draw_state(scores: Floats, streams: Streams, graph: int) -> int:
    """Draw a state from softmax(scores), and overwrite `scores` with those probabilities."""
    best_state = find_argmax(scores)
    max_value, total = scores[best_state], 0.0
    for state in range(len(scores)):
        scores[state] = 1.0 if state == best_state else np.exp(scores[state] - max_value)
        total += scores[state]
    remainder, drawn_state = draw_uniform(streams, graph), -1
    for state in range(len(scores)):
        scores[state] /= total
        remainder -= scores[state]
        drawn_state = state if drawn_state < 0 and remainder < 0 else drawn_state
    return drawn_state if drawn_state >= 0 else best_state
