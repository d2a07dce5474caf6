"""Training on gymnax: pure functions, which any JAX transform can wrap."""

from typing import Any

import jax
from jax import lax

from jaxrl.envs.base import HostSource
from jaxrl.errors import ConfigError
from jaxrl.runners.runner import Runner
from jaxrl.runners.state import TrainState
from jaxrl.runners.summary import Summary
from jaxrl.runners.synchronous.chunk import WholeChunk
from jaxrl.types import Schedules


class CompiledRunner(Runner):
    def _prepare(self) -> None:
        assert not isinstance(self.source, HostSource)
        envs = self.setup.environments([[self.source]])
        self._start = super()._start_program()
        self.chunk = WholeChunk(self.setup, envs, self.placement, self.updates_per_chunk)

    def lower(self, state: TrainState) -> list[jax.stages.Lowered]:
        return self.chunk.lower(state)

    def _start_program(self) -> Any:
        return self._start

    def _check_start(self, key: jax.Array, schedules: Schedules) -> None:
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

    def step(self, state: TrainState) -> tuple[TrainState, Summary]:
        return self.chunk(state, self.due(state.step))
