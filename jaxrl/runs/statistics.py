"""Averages with bootstrap intervals. Samples lie along the last axis."""

from collections.abc import Callable

import numpy as np

_RESAMPLES = 2000


def mean(samples: np.ndarray) -> np.ndarray:
    return samples.mean(-1)


def iqm(samples: np.ndarray) -> np.ndarray:
    """The interquartile mean (Agarwal et al., 2021): without the lowest and highest quarter."""
    count = samples.shape[-1]
    return np.sort(samples, -1)[..., count // 4 : count - count // 4].mean(-1)


def interval(samples: np.ndarray, average: Callable[[np.ndarray], np.ndarray]) -> np.ndarray:
    """The low and the high end of a 95% percentile bootstrap interval of `average`."""
    rng, count = np.random.default_rng(0), samples.shape[-1]
    again = [average(samples[..., rng.integers(count, size=count)]) for _ in range(_RESAMPLES)]
    return np.quantile(again, (0.025, 0.975), axis=0, method="nearest")  # some may be infinite
