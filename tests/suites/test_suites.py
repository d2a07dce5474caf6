"""Each suite's adapter, beside the raw environment. `.ci/suites` installs the packages."""

import functools
import importlib

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jaxrl
from experiments.benchmark import raw_envs
from jaxrl import ConfigError
from jaxrl.config.types import SUITES
from jaxrl.envs.lookup import find_env
from tests.probes import KEY, assert_same, settings

pytestmark = pytest.mark.suites
ENVS = 6


def package(suite):
    return pytest.importorskip(SUITES[suite])


# The name and options of the same task, its time limit, and whether random play ever ends it.
TASKS = {
    "brax": ("inverted_pendulum", {"episode_length": 8}, 8, True),
    "playground": ("CartpoleBalance", {"episode_length": 16, "action_repeat": 2}, 8, False),
    "craftax": ("Craftax-Classic-Symbolic-v1", {"max_timesteps": 150}, 150, True),
    "jumanji": ("LevelBasedForaging-v0", {"time_limit": 8}, 8, False),
    "navix": ("Navix-Empty-Random-5x5-v0", {"max_steps": 20}, 20, True),
    "xminigrid": ("MiniGrid-EmptyRandom-5x5", {"max_steps": 20}, 20, True),
}
each_suite = pytest.mark.parametrize("suite", TASKS)


def named(suite):
    package(suite)
    return {"env": f"{suite}:{TASKS[suite][0]}", "env_kwargs": TASKS[suite][1]}


def raw(suite):
    return raw_envs.make(**named(suite))


def random_actions(spec, rng):
    if isinstance(spec.action, jaxrl.spaces.Box):
        return rng.uniform(-1, 1, (ENVS, spec.action.size)).astype(np.float32)
    counts = getattr(spec.action, "counts", None) or spec.action.n
    return rng.integers(counts, size=(ENVS, *np.shape(counts)), dtype=np.int32)


@each_suite
def test_episodes_end_and_begin_as_the_raw_environment_says(suite, optimized):
    source = find_env(jaxrl.Config(**named(suite)))
    (_, reset, step), (*_, limit, can_terminate) = raw(suite), TASKS[suite]
    reset, step, send = jax.jit(reset), jax.jit(step), jax.jit(source.send)
    pack, rng = source.spec.observation.pack, np.random.default_rng(0)

    def assert_shows(stored, obs):
        ours, theirs = (source.spec.observation.unpack(x) for x in (stored, pack(obs)))
        jax.tree.map(functools.partial(np.testing.assert_allclose, atol=1e-4), ours, theirs)

    keys = jax.random.split(KEY, (3 * limit + 1, ENVS))
    state, theirs = jax.jit(source.reset)(keys[0])[1], [reset(key)[0] for key in keys[0]]
    lengths, endings, firsts = np.zeros(ENVS, int), [], set()
    for now in keys[1:]:
        draw = jax.tree.map(lambda x: x[0], source.draw(now[None], False, None))
        actions = random_actions(source.spec, rng)
        state, ours = send(None, state, actions, draw)[1]
        ours, lengths = jax.device_get(ours), lengths + 1
        for i in range(ENVS):
            theirs[i], obs, reward, terminated, last = step(draw[0][i], theirs[i], actions[i])
            assert_shows(ours.final_obs[i], obs)
            assert ours.reward[i] == pytest.approx(float(reward), abs=1e-4) and ours.valid[i]
            assert (ours.terminated[i], ours.truncated[i]) == (terminated, last & ~terminated)
            if last:
                endings.append((lengths[i], bool(terminated)))
                (theirs[i], obs), lengths[i] = reset(draw[1][0][i]), 0
                firsts.add(ours.obs[i].tobytes())
            assert_shows(ours.obs[i], obs)
    assert {length for length, terminated in endings if not terminated} == {limit}
    assert any(terminated for _, terminated in endings) == can_terminate
    assert len(firsts) > ENVS and source.time_limit == limit


@each_suite
def test_an_object_trains_resumes_exactly_and_is_evaluated(suite, tmp_path):
    options = named(suite)["env_kwargs"] if suite in ("brax", "playground", "craftax") else {}
    config = settings(
        "a2c", env=raw(suite).env, env_kwargs=options, total_steps=64, rollout_length=2
    )
    whole = jaxrl.run(config, tmp_path / "whole", quiet=True)
    jaxrl.run(config, tmp_path / "parts", callback=lambda _: True, quiet=True)
    resumed = jaxrl.run(config | {"env": raw(suite).env}, tmp_path / "parts", quiet=True)
    assert_same(resumed.state.learner, whole.state.learner)
    assert jaxrl.evaluate(resumed.policy, 2).lengths.max() <= TASKS[suite][2]


def test_jumanji_passes_check_env_with_the_key_in_its_state():
    package("jumanji")
    assert jaxrl.check_env("jumanji:Snake-v1", 50) is None


@each_suite
def test_a_wrong_name_or_option_is_named(suite):
    config = named(suite)
    with pytest.raises(ConfigError, match=f"the nearest is '{TASKS[suite][0]}'"):
        find_env(jaxrl.Config(env=config["env"].upper()))
    with pytest.raises(ConfigError, match="colour"):
        find_env(jaxrl.Config(env=config["env"], env_kwargs={"colour": 1}))


def test_brax_takes_a_model_for_each_episode():
    def randomize(key, params, values):
        gravity = jnp.array([10.0, 0, 0]) * jax.random.bernoulli(key)  # along the cart's rail
        return params.replace(model=params.model.replace(gravity=gravity))

    envs, actors = jaxrl.make_envs(named("brax")["env"], KEY, 16, randomize=randomize)
    (gravity,) = actors.env.drawn.values()

    def act(obs, carry, noise):
        return jnp.zeros((16, 1)), None, None

    speeds = jax.jit(lambda x: jaxrl.rollout(envs, act, x, 4)[1].obs[-1, :, 2])(actors)
    assert 0 < (speeds > 0.5).sum() < 16
    np.testing.assert_array_equal(speeds > 0.5, gravity[:, 0] > 0)


def test_brax_hides_privileged_entries_and_refuses_its_own_resets():
    package("brax")
    envs = importlib.import_module("brax.envs")

    class Privileged(envs.Wrapper):
        def reset(self, rng):
            state = self.env.reset(rng)
            return state.replace(obs={"state": state.obs[:2], "privileged_state": state.obs})

    env = Privileged(raw("brax").env)
    assert find_env(jaxrl.Config(env=env)).spec.critic_only == ("privileged_state",)
    assert find_env(jaxrl.Config(env=env, critic_only=[])).spec.critic_only == ()
    with pytest.raises(ConfigError, match="without its AutoResetWrapper"):
        find_env(jaxrl.Config(env=envs.create("inverted_pendulum")))


def test_jumanji_takes_only_allowed_combinations():
    package("jumanji")
    train = jaxrl.make_train(settings("a2c", env="jumanji:Minesweeper-v0", rollout_length=16))
    state, hparams = train.init(KEY), train.config.hparams(train.spec)
    envs, actors = jaxrl.make_envs("jumanji:Minesweeper-v0", KEY, 4)
    act = functools.partial(train.agent.act, state.learner, hparams)
    t = jax.jit(lambda x: jaxrl.rollout(envs, act, x, 16)[1])(actors)
    boards = (train.spec.observation.unpack(x)["board"] for x in (t.obs, t.next_obs))
    before, after = (
        np.take_along_axis(x.reshape(16, 4, 100), t.action[..., None], 2) for x in boards
    )
    # Each step opened the very cell that it chose. Only a mine ended a game.
    assert (before == -1).all() and (after >= 0).all() and t.terminated.any()


def test_xminigrid_gives_the_same_scores_on_two_devices():
    config = settings("a2c", **named("xminigrid"))
    one, two = (jaxrl.make_train(config | {"devices": x})(KEY).metrics for x in (1, 2))
    assert one["episodes"].sum() > 0
    np.testing.assert_allclose(one["episode_return"], two["episode_return"], rtol=1e-5)


def test_xminigrid_needs_a_goal_and_draws_one_for_each_episode():
    package("xminigrid")
    goals = importlib.import_module("xminigrid.core.goals")
    name = "xminigrid:XLand-MiniGrid-R1-9x9"
    with pytest.raises(ConfigError, match="has no goal"):
        jaxrl.make_envs(name, KEY, 8)

    def randomize(key, params, values):
        goal = goals.AgentOnPositionGoal(jax.random.randint(key, (2,), 1, 8)).encode()
        return params.replace(ruleset=params.ruleset.replace(goal=goal))

    state = jaxrl.make_envs(name, KEY, 8, randomize=randomize)[1].env.state
    assert len(np.unique(state.state.goal_encoding, axis=0)) > 4
