"""Environments whose step has five values."""

import jax
import jax.numpy as jnp
import pytest
from flax import struct
from gymnax.environments import spaces

from tests.probes import rollout, tiny


@struct.dataclass
class Params:
    max_timesteps: int = 3
    dies_at: int = 9


class Base:
    """As in Craftax, this one does not even reset by itself."""

    def step(self, key, state, action, params):
        return self.step_env(key, state, action, params)

    def step_env(self, key, state, action, params):
        raise NotImplementedError


class Clock(Base):
    default_params = Params()

    def reset(self, key, params):
        return jnp.zeros(1), jnp.int32(0)

    def step_env(self, key, time, action, params):
        time += 1
        done = (time >= params.max_timesteps) | (time == params.dies_at)
        return jnp.float32(time)[None], time, 1.0, done, {}

    def action_space(self, params):
        return spaces.Discrete(2)

    def observation_space(self, params):
        return spaces.Box(0, 9, (1,))


class Doubled:
    """A wrapper, which resets by itself."""

    def __getattr__(self, name):
        return getattr(Clock(), name)

    def step(self, key, state, action, params):
        obs, state, reward, done, info = Clock().step(key, state, action, params)
        return *jax.tree.map(lambda x: x * ~done, (obs, state)), 2 * reward, done, info


@pytest.mark.parametrize(("env", "reward", "final"), [(Clock(), 1, 3), (Doubled(), 2, 2)])
def test_the_time_limit_is_a_truncation_and_never_leads_to_the_reset(env, reward, final):
    _, t, episodes = rollout(tiny(env=env, rollout_length=4))
    assert t.obs[:, 0, 0].tolist() == [0, 1, 2, 0]
    assert t.final_obs[:, 0, 0].tolist() == [1, 2, final, 1]
    assert t.truncated[:, 0].tolist() == [False, False, True, False] and not t.terminated.any()
    assert episodes.score[2, 0] == 3 * reward


def test_an_earlier_end_is_a_termination():
    _, t, _ = rollout(tiny(env=Clock(), env_kwargs={"dies_at": 2}, rollout_length=4))
    assert t.terminated[:, 0].tolist() == [False, True, False, True] and not t.truncated.any()
