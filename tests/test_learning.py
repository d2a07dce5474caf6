"""Scores of the final policy over 100 fresh episodes."""

import jax
import pytest

import jaxrl
from experiments.presets import main as check_presets
from jaxrl import presets


def scores(config, seeds):
    train = jaxrl.make_train(config)
    states = (train(jax.random.key(seed)).state for seed in seeds)
    return [jaxrl.evaluate(train.policy(state)).mean_return for state in states]


@pytest.mark.parametrize("name", [x for x in presets.names() if x.endswith(("pole", "pendulum"))])
def test_the_quick_presets_reach_their_marks_on_three_seeds(name):
    assert check_presets([name]) == 0


def test_a_miss_fails_the_command(monkeypatch, capsys):
    card = presets.cards()["a2c-cartpole"]
    short = card._replace(settings=card.settings | {"total_steps": 256})
    monkeypatch.setitem(presets.cards(), "a2c-cartpole", short)
    assert check_presets(["a2c-cartpole", "--seeds", "1"]) == 1
    assert "MISSES 475" in capsys.readouterr().out


@pytest.mark.parametrize("back_end", ["envpool", "gymnasium"])
def test_ppo_solves_cartpole_on_the_host(back_end):
    assert scores(jaxrl.preset("ppo-cartpole", env=f"{back_end}:CartPole-v1"), [0])[0] >= 475


@pytest.mark.parametrize("agent", ["a2c", "ppo", "dqn"])
def test_defaults_learn(agent):
    # A random policy scores about -500.
    assert scores({"agent": agent, "env": "Acrobot-v1", "total_steps": 500_000}, [0])[0] >= -100
