"""The contract between environments and runners."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, Protocol

import jax
import numpy as np

from jaxrl.spaces import EnvSpec
from jaxrl.types import HParams, Metrics


class TimeStep(NamedTuple):
    """What one step of a batch of environments gave."""

    obs: Any  # what to act on next
    reward: jax.Array  # unclipped
    terminated: jax.Array  # includes a lost life; never set together with `truncated`
    truncated: jax.Array
    game_over: jax.Array  # the whole episode, with all its lives, has ended
    valid: jax.Array  # False if the step only reset the environment: not a transition
    final_obs: jax.Array | None  # where the step led before any reset; None if that is `obs`
    cleared: jax.Array | None = None  # of frame stacks: `obs` shares no frame with the last one
    blind: jax.Array | None = None  # cut short with `final_obs` unknown: scored, but not learned
    info: Metrics | None = None  # the entries in `info_metrics`; they count only at `game_over`


class Envs(Protocol):
    """A batch of environments, stepped from compiled code.

    A step has two halves, so that other work can go between them. Calls that reach outside the
    program run in the order in which they pass the token on.
    """

    @property
    def light(self) -> bool:
        """Whether a step is so little code that several copies of it compile quickly."""

    def draw(self, keys: jax.Array, accelerated: bool, hparams: HParams | None) -> Any:
        """Randomness for (time, environment) keys, drawn before a rollout starts."""

    def send(self, token: jax.Array, state: Any, action: jax.Array, draw: Any) -> tuple[Any, Any]:
        """Start a step: the token, and what `recv` needs."""

    def recv(self, token: jax.Array, pending: Any, obs: jax.Array) -> tuple[Any, Any, TimeStep]:
        """Finish the step that was taken from `obs`: the token, the state and the result."""


Result = tuple[np.ndarray, np.ndarray, dict[str, np.ndarray]]
"""A pool's step in few arrays, since each array that crosses costs as much as a small step.

The first holds the next observations and, if the back end has them, the final ones. The second is
a table whose rows are the rewards, the terminations, the truncations and which games are finished.
The dict has the entries in `info_metrics`.
"""


class Pool(Protocol):
    """A batch of live environments on the host."""

    def reset(self) -> np.ndarray:
        """The first observations; called once, from Python."""

    def step(self, action: np.ndarray) -> Result:
        """A whole step, from Python."""

    def blank_result(self) -> Result:
        """Zeros in the shape of what `step` gives."""

    def send(self, token: jax.Array, action: jax.Array) -> jax.Array: ...

    def recv(self, token: jax.Array, action: jax.Array) -> tuple[jax.Array, TimeStep]:
        """The result as the back end gives it: only the newest frame, and every step valid."""

    def check(self) -> None:
        """Raise what an environment raised while compiled code was running."""

    def close(self) -> None: ...


@dataclass
class HostSource:
    """A kind of host environment, from which pools are made."""

    name: str
    spec: EnvSpec
    space: Any  # of observations, as declared
    time_limit: int | None
    info_names: tuple[str, ...] = ()

    def track_info(self, names: tuple[str, ...]) -> None:
        """Have each step report these entries of its info."""
        self.info_names = names

    def open(self, seeds: Sequence[int]) -> Pool:
        raise NotImplementedError

    def first_observation(self) -> Any:
        """One from a reset, as the environment gives it."""
        raise NotImplementedError

    def refuse_ignored_options(self) -> None:
        """Raise if the environment accepts one of `env_kwargs` and does nothing with it."""

    def render_episode(self, act: Callable[..., Any], seed: int) -> Iterator[np.ndarray]:
        """RGB frames of one episode, in which `act(obs, first=False)` gives the actions."""
        raise NotImplementedError

    @property
    def can_overlap(self) -> bool:
        """Whether a pool steps by itself between `send` and `recv`."""
        return True
