"""A picture of an observation, for environments that cannot draw themselves."""

import colorsys

import numpy as np


def picture(grid: np.ndarray) -> np.ndarray:
    """Each cell in the colour of its last non-zero channel, enlarged."""
    count = grid.shape[-1]
    hues = [colorsys.hsv_to_rgb(channel / count, 0.6, 255) for channel in range(count)]
    top = np.where(grid != 0, np.arange(1, count + 1), 0).max(-1)
    zoom = max(1, 240 // max(top.shape))
    return np.array([(0, 0, 0), *hues], np.uint8)[top].repeat(zoom, 0).repeat(zoom, 1)
