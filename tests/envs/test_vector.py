"""A user's own vector environment, in each of gymnasium's reset modes."""

import functools

import gymnasium
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from gymnasium.envs.classic_control.cartpole import CartPoleVectorEnv
from gymnasium.vector import AutoresetMode, SyncVectorEnv, VectorWrapper

import jaxrl
from jaxrl import ConfigError
from tests.probes import KEY, HostDoors, Scripted, settings, steps_saved, tiny


def uneven(num_envs, mode, log=None):
    """The first ends after 2 steps and the others are cut after 3. They share one buffer."""
    makers = [functools.partial(Scripted, length=2, log=log)]
    makers += [functools.partial(Scripted, truncates=True, log=log)] * (num_envs - 1)
    return SyncVectorEnv(makers, copy=False, autoreset_mode=mode)


class Batched(VectorWrapper):
    """Gives its final observations as one array, as ale-py does."""

    def step(self, actions):
        *rest, info = super().step(actions)
        rows = [np.float32([-1]) if x is None else x for x in info.get("final_obs", ())]
        return *rest, {"final_obs": np.array(rows)}


def collect(env, steps, **options):
    envs, actors = jaxrl.make_envs(env, KEY, 2, **options)

    def act(obs, carry, noise):
        return jnp.full(2, envs.spec.action.n - 1), None, None

    return envs.spec, *jax.jit(lambda x: jaxrl.rollout(envs, act, x, steps)[1:])(actors)


@pytest.mark.parametrize(
    "env",
    [functools.partial(uneven, mode=mode) for mode in AutoresetMode]
    + [lambda num_envs: Batched(uneven(num_envs, "SameStep"))],
)
def test_every_mode_gives_the_same_transitions_and_scores(env):
    _, t, episodes = collect(env, 8)
    columns = t.obs[..., 0], t.next_obs[..., 0], t.reward, t.terminated, t.truncated
    table, valid = np.stack(columns, -1), np.array(t.valid)
    first, second = (table[valid[:, x], x][:6].tolist() for x in range(2))
    assert first == [[0, 1, 5, 0, 0], [1, 2, 5, 1, 0]] * 3
    assert second == [[0, 1, 5, 0, 0], [1, 2, 5, 0, 0], [2, 3, 5, 0, 1]] * 2
    found = zip(*(np.array(x)[episodes.ended].tolist() for x in episodes[1:3]), strict=True)
    assert set(found) == {(10, 2), (15, 3)}


@pytest.mark.parametrize("mode", AutoresetMode)
def test_a_dict_keeps_its_final_observation(mode):
    spec, t, _ = collect(
        lambda num_envs: SyncVectorEnv([HostDoors] * num_envs, autoreset_mode=mode), 2
    )
    assert spec.observation.unpack(t.next_obs)["room"].tolist() == [[1, 1], [2, 2]]


def test_no_two_environments_share_a_seed():
    log = {}
    jaxrl.make_envs(uneven, KEY, 8, pools=2, env_kwargs={"mode": "NextStep", "log": log})
    assert len(set(log["seeds"])) == len(log["seeds"]) == 8


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"env": CartPoleVectorEnv(2)}, "a function that takes num_envs"),
        ({"env": lambda: CartPoleVectorEnv(2)}, "an argument named num_envs"),
        ({"env": lambda num_envs: Scripted()}, "but made a Scripted"),
        ({"env": lambda num_envs: CartPoleVectorEnv(2)}, "got num_envs=1, but made 2"),
        ({"env": type("Mute", (CartPoleVectorEnv,), {"metadata": {}})}, "say when it resets"),
        ({"env": CartPoleVectorEnv, "env_kwargs": {"speed": 1}}, "cannot make .*speed"),
        ({"env": CartPoleVectorEnv, "env_processes": True}, "no effect on your own vector"),
    ],
)
def test_mistakes_are_named(changes, message):
    with pytest.raises(ConfigError, match=message):
        tiny(**changes)


@pytest.mark.slow
@pytest.mark.parametrize("changes", [{}, {"num_actors": 2}])
def test_a_run_resumes_and_evaluates(tmp_path, changes):
    env = functools.partial(gymnasium.make_vec, "CartPole-v1")
    jaxrl.run(settings("dqn", env=env, total_steps=64, **changes), tmp_path, quiet=True)
    policy = jaxrl.run(settings("dqn", env=env, **changes), tmp_path, quiet=True).policy
    result = jaxrl.evaluate(policy, 40)
    assert steps_saved(tmp_path) == [64, 128] and (result.returns == result.lengths).all()


@pytest.mark.slow
def test_ppo_solves_a_batched_cartpole(optimized):
    train = jaxrl.make_train(jaxrl.preset("ppo-cartpole", env=CartPoleVectorEnv))
    assert jaxrl.evaluate(train.policy(train(KEY).state)).mean_return >= 475
