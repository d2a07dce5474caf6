"""The research scripts, at a small size."""

import ast
import csv
import importlib
import json
import re
import runpy
import sys
from pathlib import Path

import jax
import pytest

import jaxrl
from jaxrl.cli import main
from jaxrl.config import AGENTS
from tests.probes import assert_same, records

FOLDER = Path(__file__).parents[1] / "experiments/examples"
PUBLIC = ["jaxrl", "jaxrl.agents", "jaxrl.losses", "jaxrl.networks", "jaxrl.replay"]


@pytest.fixture(autouse=True)
def _forget_agents(monkeypatch):
    monkeypatch.setattr(sys, "path", list(sys.path))
    before = dict(AGENTS)
    yield
    AGENTS.clear()
    AGENTS.update(before)
    sys.modules.pop("own_agent", None)


@pytest.fixture
def script(monkeypatch, capsys):
    def run(name, *flags):
        monkeypatch.setattr(sys, "argv", [name, *map(str, flags)])
        runpy.run_path(str(FOLDER / f"{name}.py"), run_name="__main__")
        return capsys.readouterr().out

    return run


@pytest.mark.parametrize("path", sorted(FOLDER.glob("*.py")), ids=lambda path: path.stem)
def test_examples_use_public_names_only(path):
    text = path.read_text()
    assert "import jaxrl" in text and "import jaxrl." not in text
    for node in ast.walk(ast.parse(text)):
        if isinstance(node, ast.ImportFrom) and node.module.startswith("jaxrl"):
            assert node.module in PUBLIC
            assert {x.name for x in node.names} <= set(importlib.import_module(node.module).__all__)


@pytest.mark.slow
def test_the_sweep(script, tmp_path, optimized):
    script("sweep_minatar", tmp_path, "--games", "Breakout", "--seeds", "1", "--steps", "8192")
    rates = [row["lr"] for row in csv.DictReader((tmp_path / "summary.csv").open())]
    assert rates == ["0.0001", "0.0003", "0.001", "0.003"] and (tmp_path / "curves.png").exists()


@pytest.mark.slow
def test_the_own_environment_is_learned_with_memory(script, tmp_path, optimized):
    assert float(script("own_environment", tmp_path, "--steps", "15000").split()[-1]) > 0.9


@pytest.mark.slow
def test_the_own_loss(script, tmp_path):
    assert "model_coef" in script("own_loss", tmp_path, "--seeds", "1", "--steps", "4096")
    assert "model_error" in (tmp_path / "model_coef=0.1/seed-0/metrics.jsonl").read_text()


@pytest.mark.slow
def test_the_tracked_run(script, tmp_path):
    assert "ended by stop_return" in script("tracked_run", tmp_path, "--score", "100")


@pytest.mark.slow
def test_the_own_loop_learns_under_pmap(script, optimized):
    lines = script("own_loop", "--steps", 100_000).splitlines()
    assert float(lines[-1].split()[-1]) > 2  # random play scores about 0.5


@pytest.mark.slow
def test_the_own_loop_collects_from_envpool(script, monkeypatch):
    seen, rollout = [], jaxrl.rollout

    def watched(*args):
        result = rollout(*args)
        jax.debug.callback(seen.append, result[1].obs)
        return result

    monkeypatch.setattr(jaxrl, "rollout", watched)
    script("own_loop", "--env", "Pong-v5", "--num-envs", 4, "--steps", 128)
    assert [obs.shape for obs in seen] == [(32, 1, 4, 84, 84)] * 4
    assert len({obs.tobytes() for obs in seen}) == 4  # each device has a game of its own


@pytest.fixture
def sarsa(tmp_path):
    """Runs a command with the example's agent."""

    def run(command, name, *flags, env="CartPole-v1"):
        (tmp_path / "my.yaml").write_text(json.dumps({"agent": "sarsa", "env": env}))
        words = [command, tmp_path / "my.yaml", "--import", FOLDER / "own_agent.py", *flags]
        assert main([*map(str, words), "--run-dir", str(tmp_path / name)]) == 0
        return tmp_path / name

    return run


def test_the_own_agent_is_short():
    assert len((FOLDER / "own_agent.py").read_text().splitlines()) <= 60


@pytest.mark.slow
@pytest.mark.parametrize("env", ["CartPole-v1", "envpool:CartPole-v1"])
def test_the_own_agent_learns(sarsa, env):
    policy = jaxrl.load_policy(sarsa("train", "run", "--total-steps=2e5", env=env))
    assert jaxrl.evaluate(policy).mean_return > 150  # random play scores 22


@pytest.mark.slow
def test_the_own_agent_resumes_exactly_and_sweeps(sarsa, tmp_path):
    sweep = sarsa("sweep", "sweep", "--total-steps=4096", "--seeds=1", "--grid", "trace_lambda=0,1")
    zero, one = (sweep / f"trace_lambda={x}/seed-0" for x in (0.0, 1.0))
    assert records(zero)[-1]["loss"] != records(one)[-1]["loss"]

    config = jaxrl.load_config(tmp_path / "my.yaml", total_steps=4096)
    whole = jaxrl.run(config, tmp_path / "whole")
    jaxrl.run(config, tmp_path / "cut", callback=lambda metrics: metrics["step"] >= 2048)
    assert records(tmp_path / "cut")[-1]["step"] == 2048
    assert_same(jaxrl.run(config, tmp_path / "cut").state.learner, whole.state.learner)


@pytest.mark.slow
def test_distillation_solves_what_plain_ppo_does_not(script, optimized):
    plain, rnd = (x.split()[3:] for x in script("rnd").splitlines())
    assert max(map(float, plain)) < 0.1
    assert sum(float(x) > 0.9 for x in rnd) >= 2  # of five seeds, each with two chances in three


@pytest.mark.slow
def test_population_based_training_beats_fixed_rates(script, optimized):
    fixed, pbt = map(int, re.findall(r"mean return (\d+)", script("pbt", "--steps", 80_000)))
    assert pbt > 2 * fixed
