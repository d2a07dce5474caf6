"""With the default settings, learning does not depend on the units of observations or rewards."""

import functools

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from flax import struct
from gymnasium.spaces import Box, MultiDiscrete
from gymnax.environments import environment, spaces
from gymnax.environments.classic_control import CartPole
from hypothesis import given
from hypothesis import strategies as st

import jaxrl
from jaxrl.agents.normalize import RunningStats, summarize
from jaxrl.axis import Axis
from jaxrl.runners.agent.hparams import final
from tests.probes import KEY, flat, rollout, slow, tiny

SCALES = st.floats(-6, 6).map(lambda power: 10**power)


@struct.dataclass
class Units(environment.EnvState):
    scale: float
    shift: float
    reward: float


class Noise(environment.Environment):
    """Random observations and rewards in the units that its state holds, so one program has all."""

    @property
    def default_params(self):
        return environment.EnvParams(max_steps_in_episode=10**6)

    def reset_env(self, key, params):
        return jnp.zeros(2), Units(0, 1.0, 0.0, 1.0)

    def step_env(self, key, state, action, params):
        x = jax.random.normal(key, (3,))
        return state.scale * (x[:2] + state.shift), state, state.reward * (x[2] + action), False, {}

    def action_space(self, params):
        return spaces.Discrete(2)

    def observation_space(self, params):
        return spaces.Box(-jnp.inf, jnp.inf, (2,))


class ContinuousNoise(Noise):
    def step_env(self, key, state, action, params):
        return super().step_env(key, state, action[0], params)

    def action_space(self, params):
        return spaces.Box(-1, 1, (1,))


@functools.cache
def training(agent):
    if agent == "sac":
        return tiny(agent, env=ContinuousNoise(), log_every=128, learning_starts=32)
    own = {"epsilon": 1, "learning_starts": 32} if agent == "dqn" else {}
    return tiny(agent, env=Noise(), log_every=128, network=[4], **own)


def trained(agent, scale=1.0, shift=0.0, reward=1.0):
    train = training(agent)
    state = train.init(KEY)
    units = Units(jnp.zeros(4, int), *(jnp.full(4, x, jnp.float32) for x in (scale, shift, reward)))
    obs = jnp.full((4, 2), scale * shift, jnp.float32)
    actors = state.actors._replace(env=units, obs=obs)
    per_env = train.agent.reset(state.per_env, obs)
    return train.step(state.replace(actors=actors, per_env=per_env))[0].learner


@given(SCALES, st.floats(-100, 100), SCALES)
def test_dqn_learns_the_same_parameters_in_any_units(scale, shift, reward):
    learner = trained("dqn", scale, shift, reward)
    np.testing.assert_allclose(flat(learner.params), flat(trained("dqn").params), atol=2e-3)
    np.testing.assert_allclose(learner.reward_unit, reward * trained("dqn").reward_unit, rtol=1e-3)


@pytest.mark.parametrize("agent", ["ppo", *slow("pqn", "sac")])
@given(SCALES)
def test_rewards_of_any_size_give_the_same_parameters(agent, reward):
    found, usual = (flat(trained(agent, reward=x).params) for x in (reward, 1.0))
    np.testing.assert_allclose(found, usual, atol=1e-4)


@pytest.mark.parametrize("agent", ["impala", "a3c"])
def test_asynchronous_agents_take_the_same_steps_for_rewards_of_any_size(agent):
    """Their runs depend on timing, so this gives their update the same rollout each time."""
    train = tiny(agent, env=Noise(), network=[4], num_actors=1)
    state, t, _ = rollout(train)
    update = jax.jit(train.agent.update)

    def moved(reward):
        learner, per_env = state.learner, state.per_env
        scaled = t._replace(reward=reward * t.reward)
        for _ in range(3):
            learner, per_env, _ = update(learner, per_env, final(state.hparams), scaled)
        return flat(learner.params) - flat(state.learner.params)

    assert np.abs(moved(1)).max() > 1e-4
    np.testing.assert_allclose([moved(1e-6), moved(1e6)], [moved(1)] * 2, atol=1e-6)


@given(SCALES, st.floats(-1000, 1000), st.integers(0, 99))
def test_standardizing_undoes_any_affine_change(scale, shift, seed):
    x = np.random.default_rng(seed).normal(size=(32, 2))
    given = jnp.float32(scale * (x + shift))
    stats = RunningStats.create((2,)).merge(summarize(given, jnp.ones(32, bool), Axis()))
    np.testing.assert_allclose(stats.standardize(given), (x - x.mean(0)) / x.std(0), atol=2e-3)


def test_settings_in_the_environments_units_keep_their_meaning():
    assert tiny("dqn", num_atoms=5).config.normalize_rewards
    assert not tiny("dqn", num_atoms=5, v_min=-10, v_max=10).config.normalize_rewards
    atari = jaxrl.DQNConfig(env="X", clip_rewards=False).resolve(("atari", "numbers"), "cpu")
    assert not (atari.normalize_obs or atari.normalize_rewards)


class Changed(CartPole):
    def __init__(self, show=lambda obs: obs, pay=1.0):
        super().__init__()
        self.show, self.pay = show, pay

    def reset_env(self, key, params):
        obs, state = super().reset_env(key, params)
        return self.show(obs), state

    def step_env(self, key, state, action, params):
        obs, state, reward, *rest = super().step_env(key, state, action, params)
        return self.show(obs), state, self.pay * reward, *rest

    def observation_space(self, params):
        return spaces.Box(-jnp.inf, jnp.inf, self.show(jnp.zeros(4)).shape)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("agent", "env"),
    [
        ("dqn", Changed(lambda obs: obs + 100)),
        ("dqn", Changed(pay=100)),
        ("dqn", Changed(pay=1e-6)),
        ("ppo", Changed(lambda obs: jnp.tile(obs + 100, (3, 3, 1)))),
        ("ppo", Changed(lambda obs: obs * 1e-6)),
    ],
)
def test_cartpole_is_learned_in_other_units(agent, env, optimized):
    train = jaxrl.make_train({"agent": agent, "env": env, "total_steps": 150_000})
    seeds = range(3 if agent == "dqn" else 1)
    policies = (train.policy(train(jax.random.key(seed)).state) for seed in seeds)
    assert np.mean([jaxrl.evaluate(policy).lengths.mean() for policy in policies]) >= 475


class Quiz(environment.Environment):
    """One question in each episode. `ask` gives its observation and answer from a key."""

    def __init__(self, space, ask, base=0.0):
        self.space, self.ask, self.base = space, ask, base

    def reset_env(self, key, params):
        obs, answer = self.ask(key)
        return obs, environment.EnvState(time=answer)

    def step_env(self, key, state, action, params):
        return self.ask(key)[0], state, self.base + (action == state.time), True, {}

    def action_space(self, params):
        return spaces.Discrete(2)

    def observation_space(self, params):
        return self.space


def parity(key):
    number = jax.random.randint(key, (1,), 0, 40)
    return number, number[0] % 2


def bright_side(key):
    side = jax.random.bernoulli(key)
    noise = jax.random.uniform(key, (8, 8, 1), minval=100, maxval=200)
    return noise + 55.0 * ((jnp.arange(8) < 4) == side)[:, None], jnp.int32(side)


@pytest.mark.slow
@pytest.mark.parametrize("agent", ["ppo", "dqn"])
@pytest.mark.parametrize("name", ["parity", "float image"])
def test_symbols_and_unscaled_images_are_learned(agent, name, optimized):
    asked = (MultiDiscrete([40]), parity), (Box(-np.inf, np.inf, (8, 8, 1)), bright_side)
    env = Quiz(*asked[name != "parity"])
    train = jaxrl.make_train({"agent": agent, "env": env, "total_steps": 30_000})
    assert jaxrl.evaluate(train.policy(train(KEY).state)).mean_return >= 0.98


def test_rewards_far_from_zero_still_tell_actions_apart():
    env = Quiz(spaces.Box(0, 1, (1,)), lambda key: (jnp.zeros(1), 1), base=100.0)
    train = tiny(env=env, total_steps=10_000, lr=0.01, network=[4])
    policy = train.policy(train(KEY).state)
    assert jaxrl.evaluate(policy, sample=True).mean_return > 100.9
    assert policy.value(np.zeros((1, 1))) == pytest.approx(101, rel=0.02)
