"""`env_params` and `randomize`, and the resets that they are drawn at."""

import gymnax
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from flax import struct
from gymnax.environments import environment, spaces
from gymnax.wrappers.purerl import FlattenObservationWrapper
from hypothesis import given
from hypothesis.extra.numpy import arrays

import jaxrl
from jaxrl import ConfigError
from jaxrl.envs.lookup import find_env
from jaxrl.envs.resets import reset_ended
from tests.probes import KEY, assert_same, compilations, rollout, settings, slow, tiny


@struct.dataclass
class DialParams(environment.EnvParams):
    pay: float = 1.0
    unread: float = 0.0
    table: tuple = (0.0, 0.0)


class Dial(environment.Environment):
    """It shows `pay` from its reset on, pays that at each step, and ends only by the clock."""

    @property
    def default_params(self):
        return DialParams(max_steps_in_episode=2)

    def reset_env(self, key, params):
        return jnp.full(1, params.pay + params.table[0]), environment.EnvState(time=0)

    def step_env(self, key, state, action, params):
        obs = self.reset_env(key, params)[0]
        return obs, environment.EnvState(time=state.time + 1), params.pay, False, {}

    def action_space(self, params):
        return spaces.Discrete(2)

    def observation_space(self, params):
        return spaces.Box(-9, 9, (1,))


DIAL = {"env": Dial(), "network": [4], "log_every": 32}


def test_only_the_ended_rows_are_reset_in_any_batch():
    reset = jax.jit(lambda ended: reset_ended(lambda x: -x, rows, ended, rows))
    rows = jnp.arange(1, 38)

    @given(arrays(bool, (2, 37)))
    def holds(ended):
        np.testing.assert_array_equal(reset(ended[0]), np.where(ended[0], -rows, rows))
        np.testing.assert_array_equal(jax.vmap(reset)(ended), np.where(ended, -rows, rows))

    holds()


@pytest.mark.parametrize(("ended", "made"), [(0, 0), (3, 4), (5, 8), (64, 64)])
def test_few_worlds_are_made_for_few_endings(ended, made):
    counts = []

    def reset(x):
        jax.debug.callback(lambda x: counts.append(len(x)), x)
        return x

    jax.block_until_ready(reset_ended(reset, jnp.zeros(64), jnp.arange(64) < ended, jnp.ones(64)))
    jax.effects_barrier()
    assert sum(counts) == made


def test_each_episode_of_each_environment_draws_its_own_and_keeps_it():
    bounds = {"pay_low": -3, "pay_high": -1}
    bounds |= {"max_steps_in_episode_low": 2, "max_steps_in_episode_high": 3}
    _, t, episodes = rollout(tiny("a2c", **DIAL, env_params=bounds, rollout_length=32))
    pay, ended = np.array(t.reward), np.array(episodes.ended)
    for shown in (t.obs, t.next_obs):
        np.testing.assert_array_equal(shown[..., 0], pay)
    np.testing.assert_array_equal(pay[1:] != pay[:-1], ended[:-1])
    assert -3 <= pay.min() < -2.8 and -1.2 < pay.max() <= -1 and len(set(pay[0])) == 4
    assert set(np.array(episodes.length)[ended]) == {2, 3} and not t.terminated.any()


def test_a_float_whose_default_is_written_as_an_integer_is_not_rounded():
    class Whole(Dial):
        default_params = DialParams(max_steps_in_episode=2, pay=1)

    state = tiny("a2c", **DIAL | {"env": Whole()}, env_params={"pay": 0.25}).init(KEY)
    assert state.actors.obs.tolist() == [[0.25]] * 4


def test_a_curriculum_and_a_sweep_compile_nothing_again():
    train = tiny("a2c", **DIAL, env_params={"pay": 1})
    state = train.set_hparams(train.step(train.init(KEY))[0], {"pay": -2})
    with compilations() as names:
        state, mixed = train.step(state)
        state, later = train.step(state)
    # Of the four episodes in a chunk, the first was drawn before the change.
    assert (mixed["episode_return"], later["episode_return"], names) == (-2.5, -4, [])
    assert jaxrl.evaluate(train.policy(state), 2).mean_return == -4
    many = jax.vmap(lambda pay: train(KEY, {"pay": pay}))(jnp.array([2.0, 3.0]))
    assert many.metrics["episode_return"].tolist() == [[4] * 4, [6] * 4]


def randomize(key, params, values):
    return params.replace(table=(values["spread"] * jax.random.normal(key), 0.0))


def test_a_function_varies_any_leaf_and_only_that_is_stored():
    state, t, _ = rollout(tiny("a2c", **DIAL, env_params={"spread": 0.01}, randomize=randomize))
    assert list(state.actors.env.drawn) == ["table/0"]
    assert len(np.unique(t.obs)) == 16 and np.abs(t.obs - 1).max() < 0.05


@pytest.mark.parametrize("changes", slow({}, {"devices": 2}, {"agent": "dqn"}))
def test_a_run_resumes_exactly_and_is_scored_at_the_end_of_its_schedule(tmp_path, changes):
    values = {"pay": [[0, 1], [96, 3]], "spread": 1}
    config = settings(changes.get("agent", "a2c"), **DIAL, env_params=values) | changes
    config["randomize"] = randomize
    jaxrl.run(config, tmp_path, callback=lambda _: True, quiet=True)
    resumed = jaxrl.run(config, tmp_path, quiet=True)
    assert_same(resumed.state, jaxrl.make_train(config)(KEY).state)
    with pytest.raises(ConfigError, match=r"spread is 1\.0 there and 2\.0 here"):
        jaxrl.run(resumed.config.replace(spread=2), tmp_path)
    with pytest.raises(ConfigError, match=r"load_policy\(\.\.\., randomize="):
        jaxrl.evaluate(jaxrl.load_policy(tmp_path, env=Dial()))
    policy = jaxrl.load_policy(tmp_path, env=Dial(), randomize=randomize)
    assert jaxrl.evaluate(policy, 2).mean_return == 6


@pytest.mark.slow
@pytest.mark.parametrize("agent", ["a2c", "impala"])
def test_a_grid_varies_one_by_its_name(tmp_path, agent):
    config = settings(agent, **DIAL, env_params={"pay": 1})
    runs = jaxrl.sweep(config, tmp_path, grid={"pay": [-1, 2]}, episodes=2, quiet=True).runs
    assert [run.score for run in runs] == [-2, 4]


WRAPPED = FlattenObservationWrapper(gymnax.make("CartPole-v1")[0])


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"env_params": {"pai": 1}}, "the nearest is 'pay'"),
        ({"env_params": {"pay_low": 1}}, "both pay_low and pay_high"),
        ({"env_params": {"pay": 1, "pay_low": 0, "pay_high": 2}}, "either pay, or both"),
        ({"env_params": {"pay": 1}, "env_kwargs": {"pay": 2}}, "both set pay"),
        ({"env_params": {"unread": 1}}, "never reads the env_params entry unread"),
        ({"env_params": {"table": 1}}, "table is not one; use randomize"),
        ({"env_params": {"gamma": 1}}, "'gamma', which is a setting"),
        ({"randomize": lambda key, params, values: None}, "should leave a DialParams"),
        ({"randomize": lambda key, params: params}, "takes 2 positional arguments"),
        ({"env": "envpool:CartPole-v1", "env_params": {"a": 1}}, "no effect on envpool"),
        ({"env": WRAPPED, "env_params": {"length": 1}}, "resets itself"),
    ],
)
def test_mistakes_are_named(changes, message):
    with pytest.raises(ConfigError, match=message):
        tiny("a2c", **DIAL | changes)


def test_a_video_is_refused_rather_than_showing_other_parameters():
    config = jaxrl.Config(env="Catch-bsuite", randomize=lambda key, params, values: params)
    with pytest.raises(ConfigError, match="cannot be filmed with"):
        next(find_env(config).render_episode(None, 0))
