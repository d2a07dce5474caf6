"""`make_train`: a config as a function from a key to a trained state."""

from collections.abc import Mapping
from typing import Any

from jaxrl.config import Config, as_config
from jaxrl.runners.make import placement_of, train_on
from jaxrl.runners.train import Train
from jaxrl.runs.fine_tuning import with_init_from


def make_train(config: Config | Mapping[str, Any], axis_name: str | None = None) -> Train:
    """Build the training function of a config, or of a dict with an "agent" entry.

    With `axis_name`, the replicas of your `jax.pmap` over that name share one learner.
    """
    config = as_config(config)
    return with_init_from(train_on(config, placement_of(config, axis_name)))
