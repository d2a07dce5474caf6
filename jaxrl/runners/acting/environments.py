"""The environments that the actor loop steps, whichever back end runs them."""

import dataclasses
import functools
from collections.abc import Callable, Sequence
from typing import Any

import jax
import jax.numpy as jnp
from jax import lax
from jax.experimental import io_callback

from jaxrl import keys
from jaxrl.axis import Axis
from jaxrl.config import Config
from jaxrl.envs.base import Envs, HostSource
from jaxrl.envs.gymnasium_pool import GymnasiumSource
from jaxrl.envs.host import Ending
from jaxrl.envs.lookup import find_env
from jaxrl.errors import ConfigError, unknown
from jaxrl.loops import default_platform
from jaxrl.runners.acting.pools import Pools, env_seeds, pools_each
from jaxrl.runners.agent.hparams import under_transform
from jaxrl.runners.state import Actors
from jaxrl.spaces import EnvSpec
from jaxrl.types import Carry, Tree

Groups = Sequence[Envs]
"""The environments of one device or actor: one group, or two that step in turns."""

_SETTINGS = (
    "env_kwargs image_size action_mask obs_kind channels clip_rewards pools env_processes "
    "info_metrics randomize critic_only"
)


@dataclasses.dataclass(frozen=True, eq=False)
class Environments:
    """What `rollout` steps.

    Attributes:
        spec: How an observation is stored, and what the actions are.
    """

    spec: EnvSpec
    by_owner: Sequence[Groups]  # of each device or actor, or one entry that serves them all
    accelerated: bool
    clip_rewards: bool = False
    # Only `make_envs` sets these: a runner keeps track of its own pools and devices.
    pools: Pools | None = None
    can_raise: bool = False
    devices: int | None = None

    def close(self) -> None:
        """Close host environments now, and not when this object is dropped."""
        if self.pools:
            self.pools.close()

    def on_own(self, owner: jax.Array, steps: Callable[..., Tree], *args: Tree) -> Tree:
        """`steps(groups, *args)` on the groups of one device or actor.

        A call of a pool names it in the program, so a program that several owners share has a
        branch for each. A GPU waits for the host at a branch, which is why it holds many steps.
        """
        branches = [functools.partial(steps, groups) for groups in self.by_owner]
        return lax.switch(owner % len(branches), branches, *args)

    def check_call(self, actors: Actors, axis: Axis) -> None:
        if self.devices is not None and (actors.score.ndim > 1 or axis.size != self.devices):
            raise ConfigError(
                f"these environments are split over {self.devices} devices, so call rollout inside "
                "jax.pmap(..., axis_name='d'), with axis=jaxrl.Axis('d')"
            )

    def raise_errors(self, after: jax.Array) -> None:
        """Pools keep an environment's error and go on with blank steps, until they are asked."""
        if self.can_raise and (pools := self.pools):
            io_callback(lambda _: pools.check(), None, after)


def make_envs(
    env: Any, key: jax.Array, num_envs: int, *, devices: int | None = None, **settings: Any
) -> tuple[Environments, Actors]:
    """Environments of any back end for `rollout`, and the actors at their first observations.

    Args:
        env: A name, a gymnax environment, or a function that makes a gymnasium one.
        key: It seeds the environments and the noise of acting.
        num_envs: How many there are, over all devices.
        devices: Split them over so many. The actors then have a leading axis for `jax.pmap`.
        settings: Those of a config that concern environments: `env_kwargs`, `image_size`,
            `action_mask`, `obs_kind`, `channels`, `clip_rewards`, `pools`, `env_processes`,
            `info_metrics`, `randomize` and `critic_only`.
    """
    for name in settings.keys() - set(_SETTINGS.split()):
        raise unknown("setting of make_envs", name, _SETTINGS.split())
    owners, platform = 1 if devices is None else devices, default_platform()
    config = Config(env=env, num_envs=num_envs, devices=owners, **settings)
    config.check_devices(config.devices)
    source, pools = find_env(config), None
    source.refuse_ignored_options()
    if isinstance(source, HostSource):
        if under_transform(key):
            raise ConfigError(f"{source.name} runs on the host; make it outside jit, vmap and pmap")
        groups = pools_each(config, source, platform, config.num_envs // config.devices)
        pools = Pools(source, env_seeds(key, config.num_envs), config.devices, groups)
        by_owner: Sequence[Groups] = pools.groups
        first: Tree = pools.first_obs
    else:
        by_owner, first = [[source]], source.reset
    envs = Environments(
        source.spec,
        by_owner,
        accelerated=platform != "cpu",
        clip_rewards=config.with_defaults(source.spec.traits).clip_rewards,
        pools=pools,
        can_raise=isinstance(source, GymnasiumSource),
        devices=devices and config.devices,
    )

    def start(key: jax.Array) -> Actors:
        actors = start_actors(key, jnp.arange(config.num_envs), first)
        if devices is None:
            return actors
        return jax.tree.map(lambda x: x.reshape(config.devices, -1, *x.shape[1:]), actors)

    return envs, jax.jit(start)(key)


def start_actors(key: jax.Array, ids: jax.Array, start: Tree, carry: Carry = None) -> Actors:
    """Actors for the environments with these global ids.

    `start` is a compiled environment's `reset`, or the first observations of host environments.
    """
    pairs = jax.vmap(lambda index: jax.random.split(jax.random.fold_in(key, index)))(ids)
    obs, env = start(pairs[:, 0]) if callable(start) else (start, Ending.none(len(ids)))
    zeros, streams = jnp.zeros(len(ids), jnp.int32), jax.vmap(keys.stream)(pairs[:, 1])
    return Actors(obs, env, streams, zeros.astype(jnp.float32), zeros, carry)
