"""Training on gymnax: pure functions, which any JAX transform can wrap."""

from typing import Any

import jax
from jax import lax

from jaxrl.agents.base import Metrics
from jaxrl.envs.base import HostSource
from jaxrl.errors import ConfigError
from jaxrl.runners.state import TrainState
from jaxrl.runners.train import Train


class CompiledTrain(Train):
    def _prepare(self) -> None:
        assert not isinstance(self.source, HostSource)
        self._start = self._compile_start(self.agent)
        self.program = self._compile_chunk(self.agent, [[self.source]])

    def lower(self, state: TrainState) -> list[jax.stages.Lowered]:
        return [self.program.lower(state)]

    def _init(self, key: jax.Array, settings: dict[str, Any]) -> TrainState:
        if self.placement.mesh is not None and jax.sharding.get_abstract_mesh().manual_axes:
            raise ConfigError("pmap cannot wrap a run with devices above 1; use axis_name instead")
        if (name := self.placement.outer_axis) is not None:
            try:
                lax.axis_size(name)
            except NameError:
                raise ConfigError(
                    f"make_train got axis_name={name!r}, so call it inside "
                    f"jax.pmap(..., axis_name={name!r})"
                ) from None
        return self._start(key, settings, None)

    def _step(self, state: TrainState) -> tuple[TrainState, Metrics]:
        return self.program(state)
