"""`info_metrics`: what an episode's last step reports, on each back end."""

import json

import gymnasium
import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jaxrl
from jaxrl import ConfigError
from jaxrl.cli import main
from tests.probes import KEY, Corridor, Scripted, records, settings, tiny


class Reporting(Corridor):
    def step_env(self, key, state, action, params):
        obs, state, *rest, _ = super().step_env(key, state, action, params)
        info = {"success": state.time == 2, "at": {"time": state.time}, "pair": jnp.zeros(2)}
        return obs, state, *rest, info


class OneFlag(Reporting):
    def step(self, key, state, action, params):
        obs, state, reward, *ends, info = super().step(key, state, action, params)
        return obs, state, reward, jnp.logical_or(*ends), info


class HostReporting(Scripted):
    """It has nothing to say before its last step."""

    def __init__(self):
        super().__init__(length=2)

    def step(self, action):
        *rest, _ = super().step(action)
        info = {"success": np.True_, "at": {"time": self.time}, "pair": [0, 0], "name": "x"}
        return *rest, info if self.time == 2 else {}


def vector(mode):
    return lambda num_envs: gymnasium.vector.SyncVectorEnv(
        [HostReporting] * num_envs, autoreset_mode=mode
    )


NAMES = ["success", "at/time"]


@pytest.mark.parametrize(
    "env",
    [Reporting(True), Reporting(False), OneFlag(True), HostReporting]
    + [vector(mode) for mode in gymnasium.vector.AutoresetMode],
)
def test_a_rollout_has_the_entries_of_each_last_step(env):
    envs, actors = jaxrl.make_envs(env, KEY, 2, info_metrics=NAMES)

    def act(obs, carry, noise):
        return jnp.zeros(2, int), None, None

    episodes = jax.device_get(jax.jit(lambda x: jaxrl.rollout(envs, act, x, 5)[2])(actors))
    found = {name: x[episodes.ended].tolist() for name, x in episodes.info.items()}
    assert found == {"success": [1] * 4, "at/time": [2] * 4}


@pytest.mark.parametrize(
    "changes",
    [{}, pytest.param({"agent": "impala", "num_actors": 2}, marks=pytest.mark.slow)],
)
def test_they_are_logged_evaluated_and_plotted_and_may_be_added_later(tmp_path, capsys, changes):
    # On CartPole, the step count of an episode's last step is its length.
    config = settings("a2c", env="envpool:CartPole-v1", total_steps=64) | changes
    jaxrl.run(config, tmp_path, quiet=True)
    more = {"info_metrics": "elapsed_step", "total_steps": 320, "eval_every": 320}
    jaxrl.run(config | more, tmp_path, quiet=True)
    later = records(tmp_path)[2:]
    for record in later:
        length = record["episode_length"] if record["episodes"] else None
        assert record.get("info/elapsed_step") == length
    assert later[-1]["eval_info/elapsed_step"] == pytest.approx(later[-1]["eval_return"])
    figure = jaxrl.plot(tmp_path, tmp_path / "x.png", metric="info/elapsed_step")
    assert min(figure.axes[0].lines[0].get_ydata()) >= 8

    assert main(["eval", str(tmp_path), "--json", "--episodes", "2", "--max-steps", "1"]) == 0
    found = json.loads(capsys.readouterr().out)
    assert found["info"] == {"elapsed_step": [None, None]}
    assert found["mean_info"] == {"elapsed_step": None}


@pytest.mark.slow
def test_devices_share_one_mean_and_evaluation_can_ask_for_others():
    train = tiny("a2c", env=Reporting(True), info_metrics=["at/time"], devices=2)
    out = train(KEY)
    assert set(out.metrics["info/at/time"]) == {2}
    assert jaxrl.evaluate(train.policy(out.state), 3, info_metrics=["success"]).mean_info == {
        "success": 1
    }


@pytest.mark.parametrize(
    ("env", "name", "message"),
    [
        (Reporting(True), "Succes", "the nearest is 'success'"),
        (Reporting(True), "pair", r"'pair' is float32\[2\]"),
        ("envpool:CartPole-v1", "success", "unknown entry 'success'; choose from .*elapsed_step"),
    ],
)
def test_a_wrong_entry_is_refused_before_training(env, name, message):
    with pytest.raises(ConfigError, match=message):
        tiny(env=env, info_metrics=[name])


@pytest.mark.parametrize("env", [HostReporting, vector("NextStep")])
@pytest.mark.parametrize(("name", "message"), [("won", "unknown entry"), ("name", "one number")])
def test_on_gymnasium_it_is_refused_when_an_episode_ends(env, name, message):
    envs, _ = jaxrl.make_envs(env, KEY, 1, info_metrics=name)
    pool = envs.pools.by_owner[0][0]
    pool.step([0])
    with pytest.raises(ConfigError, match=message):
        pool.step([0])


def test_names_may_be_typed_in_several_ways():
    typed = ("a, b", ["a", "b", "a"], ("a", "b"))
    assert {jaxrl.Config(env="X", info_metrics=x).info_metrics for x in typed} == {("a", "b")}
