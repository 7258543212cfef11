"""Sums of probabilities in log space. With `maximise`, each sum is a maximum instead."""

import math

import numpy as np

from pgm_gaze._utils.array_types import Floats
from pgm_gaze._utils.jit import inline

NEGLIGIBLE_LOG_RATIO = -40.0  # 1 + exp(this) rounds to 1


@inline
def find_argmax(values: Floats) -> int:
    """Return the first index of the maximum of `values`."""
    best_index = 0
    for i in range(len(values)):
        if values[i] > values[best_index]:
            best_index = i
    return best_index


@inline
def compute_log_sum(values: Floats, maximise: bool) -> float:
    """Return log(sum(exp(values))), or max(values) if `maximise`."""
    best_index = find_argmax(values)
    max_value, residual_sum = values[best_index], 0.0
    if maximise or max_value == -np.inf:
        return max_value
    for i in range(len(values)):
        if i != best_index and values[i] - max_value > NEGLIGIBLE_LOG_RATIO:
            residual_sum += np.exp(values[i] - max_value)
    return max_value + np.log(1.0 + residual_sum)


@inline
def normalise_log_probabilities(values: Floats) -> float:
    """Normalise `values` in place, and return their former log-sum-exp."""
    max_value = values[find_argmax(values)]
    if max_value == -np.inf:
        return max_value
    for i in range(len(values)):  # separately, so that a large maximum costs no precision
        values[i] -= max_value
    log_sum = compute_log_sum(values, False)
    for i in range(len(values)):
        values[i] -= log_sum
    return max_value + log_sum


@inline
def add_in_log_space(a: float, b: float, maximise: bool) -> float:
    """Return log(exp(a) + exp(b)), or max(a, b) if `maximise`."""
    high, low = max(a, b), min(a, b)
    if maximise or not low - high > NEGLIGIBLE_LOG_RATIO:  # also when both are -inf
        return high
    return high + np.log(1.0 + np.exp(low - high))


# Calls to libm's exp and log prevent vectorisation. The two functions below use only
# arithmetic, are accurate to about 1e-15, and are several times faster in a loop.

LN2_HIGH, LN2_LOW = 0.6931471803691238, 1.9082149292705877e-10  # n * LN2_HIGH is exact
ROUNDING_CONSTANT = 1.5 * 2.0**52  # adding this rounds to an integer, stored in the low bits
EXP_SERIES = tuple(1 / math.factorial(power) for power in range(12, -1, -1))
ATANH_SERIES = tuple(2 / power for power in range(19, 0, -2))
SQRT_HALF_BITS = int(np.float64(math.sqrt(0.5)).view(np.int64))


@inline
def approximate_exp(x: float) -> float:
    """Return exp(x) for x < 700, and 0 for x <= -700, by range reduction and a Taylor series."""
    rounded = x * (1 / math.log(2)) + ROUNDING_CONSTANT
    n = rounded - ROUNDING_CONSTANT
    remainder, series = x - n * LN2_HIGH - n * LN2_LOW, 0.0
    for coefficient in EXP_SERIES:
        series = series * remainder + coefficient
    power = np.int64((np.float64(rounded).view(np.int64) + 1023) << 52).view(np.float64)
    return series * power if x > -700 else 0.0


@inline
def approximate_log(x: float) -> float:
    """Return log(x) for finite x, and -inf for x <= 1e-300, by the series of atanh."""
    bits = np.float64(x).view(np.int64)
    n = (bits - SQRT_HALF_BITS) >> 52
    mantissa = np.int64(bits - (n << 52)).view(np.float64)
    z, series = (mantissa - 1) / (mantissa + 1), 0.0
    for coefficient in ATANH_SERIES:
        series = series * (z * z) + coefficient
    return np.int32(n) * math.log(2) + series * z if x > 1e-300 else -np.inf
