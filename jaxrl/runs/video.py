"""One episode of a policy as an animated GIF."""

import itertools
import os
from typing import Any

import jax
import numpy as np
from PIL import Image

from jaxrl.agents.policy import Policy
from jaxrl.config import Config
from jaxrl.errors import ConfigError
from jaxrl.runs.evaluation import source_of
from jaxrl.runs.loading import new_file

MAX_FRAMES = 3000


def record_video(policy: Policy, path: str | os.PathLike[str], seed: int = 0) -> None:
    """Film the best actions until the episode ends, for at most 3,000 steps."""
    path = new_file(path)
    if path.suffix.lower() != ".gif":
        raise ConfigError(f"videos are written as GIF; name the file {path.stem}.gif")
    carry = policy.initial_carry(1)

    def act(obs: Any, first: bool = False) -> np.ndarray:
        nonlocal carry
        action, carry = policy.step(obs[None], carry, [first])
        return np.asarray(action)[0]

    with jax.default_device(policy.device):
        frames = source_of(policy).film(act, Config.checked("seed", seed))
        images = [Image.fromarray(x).quantize() for x in itertools.islice(frames, MAX_FRAMES)]
    images[0].save(path, save_all=True, append_images=images[1:], duration=40, loop=0)
