"""Scores of the final policy over 100 fresh episodes."""

import os
import subprocess
import sys
from pathlib import Path

import jax
import pytest

import jaxrl
from experiments.presets import main as check_presets
from jaxrl import presets

pytestmark = pytest.mark.slow


def scores(config, seeds):
    train = jaxrl.make_train(config)
    states = (train(jax.random.key(seed)).state for seed in seeds)
    return [jaxrl.evaluate(train.policy(state)).mean_return for state in states]


def test_the_quick_presets_reach_their_marks_on_three_seeds(optimized):
    # The presets are judged as users run them, with XLA's defaults.
    own = os.environ | {"XLA_FLAGS": "", "JAX_NUM_CPU_DEVICES": "1"}
    words = sys.executable, Path(__file__).parents[1] / "experiments/presets.py"
    done = subprocess.run(words, env=own, capture_output=True, text=True)
    assert (done.returncode, done.stdout.count("passes")) == (0, 9), done.stdout + done.stderr


def test_a_miss_fails_the_command(monkeypatch, capsys):
    card = presets.cards()["a2c-cartpole"]
    short = card._replace(settings=card.settings | {"total_steps": 256})
    monkeypatch.setitem(presets.cards(), "a2c-cartpole", short)
    assert check_presets(["a2c-cartpole", "--seeds", "1"]) == 1
    assert "MISSES 475" in capsys.readouterr().out


@pytest.mark.parametrize("back_end", ["envpool", "gymnasium"])
def test_ppo_solves_cartpole_on_the_host(back_end, optimized):
    assert scores(jaxrl.preset("ppo-cartpole", env=f"{back_end}:CartPole-v1"), [0])[0] >= 475


@pytest.mark.parametrize("agent", ["a2c", "ppo", "dqn"])
def test_defaults_learn(agent, optimized):
    # A random policy scores about -500.
    assert scores({"agent": agent, "env": "Acrobot-v1", "total_steps": 500_000}, [0])[0] >= -100
