"""Live envpool and gymnasium environments: opening, sharing out and closing them."""

import weakref
from collections.abc import Callable, Sequence

import jax
import numpy as np

from jaxrl.config import Config
from jaxrl.envs.base import HostSource, Pool
from jaxrl.envs.host import HostEnvs
from jaxrl.errors import ConfigError
from jaxrl.types import Tree


def env_seeds(key: jax.Array, count: int) -> list[int]:
    """Distinct int32 seeds. Starting at a random place keeps runs with near seeds apart."""
    first = int(_first_seed(key))
    return [(first + index) % 2**31 for index in range(count)]


@jax.jit
def _first_seed(key: jax.Array) -> jax.Array:
    return jax.random.bits(jax.random.fold_in(key, 0x5EED), dtype=np.uint32)


def group_spans(count: int, groups: int) -> list[tuple[int, int]]:
    """Start and end of each group among one device's environments."""
    return [(count * index // groups, count * (index + 1) // groups) for index in range(groups)]


def pools_each(config: Config, source: HostSource, platform: str, share: int) -> int:
    """Into how many pools an owner's `share` of the environments is split."""
    if (config.pools or 1) > share:
        raise ConfigError("pools=2 needs at least 2 environments for each device or actor")
    # In a rollout of one step, a second pool would have nothing to step during. Asynchronous
    # actors keep the device busy for each other.
    overlaps = source.can_overlap and config.rollout_length > 1 and not config.asynchronous
    return config.pools or min(share, 2 if overlaps and platform != "cpu" else 1)


def _close(pools: Sequence[Pool]) -> None:
    for pool in pools:
        pool.close()


class Pools:
    """Live environments, in equal shares for their owners: devices or actors.

    They close when the last reference to this object goes.
    """

    def __init__(self, source: HostSource, seeds: list[int], owners: int, groups: int) -> None:
        """Each owner's share is split into `groups` pools."""
        share = len(seeds) // owners
        self._open: list[Pool] = []
        self.close = weakref.finalize(self, _close, self._open)
        for offset in range(0, len(seeds), share):
            for begin, end in group_spans(share, groups):
                self._open.append(source.open(seeds[offset + begin : offset + end]))
        self.first_obs = np.concatenate([pool.reset() for pool in self._open])
        self.by_owner = [self._open[i : i + groups] for i in range(0, len(self._open), groups)]
        self.groups = [[HostEnvs(pool, source.spec) for pool in own] for own in self.by_owner]

    def run(self, program: Callable[..., Tree], *args: Tree) -> Tree:
        """Call a program that steps these pools, and wait for it."""
        if not self.close.alive:
            raise ConfigError("this state's environments are closed; start again from init")
        result = program(*args)
        try:
            jax.block_until_ready(result)
        except KeyboardInterrupt:
            jax.block_until_ready(result)  # freeing a pool that is being stepped would crash
            raise
        self.check()
        return result

    def check(self) -> None:
        """Raise what an environment raised while compiled code was running."""
        for pool in self._open:
            pool.check()

    def abandon(self, owner: int) -> None:
        """Never close its pools: a thread that hangs inside them would take the process down."""
        self._open[:] = [pool for pool in self._open if pool not in self.by_owner[owner]]
