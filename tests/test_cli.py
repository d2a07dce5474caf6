import json
import subprocess
import sys

import pytest
import yaml

import jaxrl
from jaxrl.cli import main

SMALL = ["--num-envs", "4", "--rollout-length=8", "--total-steps", "3e2"]


def lines(run_dir):
    return [json.loads(line) for line in (run_dir / "metrics.jsonl").read_text().splitlines()]


@pytest.mark.slow
@pytest.mark.parametrize("extra", [[], ["--env", "envpool:CartPole-v1", "--devices", "2"]])
@pytest.mark.parametrize("preset", ["ppo-cartpole", "dqn-cartpole"])
def test_train_reports_and_logs(tmp_path, capsys, preset, extra):
    assert main(["train", preset, *SMALL, *extra, "--run-dir", str(tmp_path)]) == 0
    shown = capsys.readouterr().err
    for text in ("x cpu", "4 envs x 8 steps = 32", "rounded up from 300", "compiled in", "steps/s"):
        assert text in shown

    records = lines(tmp_path)
    assert [record["step"] for record in records] == list(range(32, 321, 32))
    assert all(record["elapsed"] > 0 and record["steps_per_second"] > 0 for record in records)
    scored = ["episode_return" in record for record in records]
    assert scored == sorted(scored) and not scored[0] and scored[-1]
    assert b"episode_return" in next(tmp_path.glob("events.out.tfevents.*")).read_bytes()
    assert jaxrl.load_config(tmp_path / "config.yaml").num_envs == 4


@pytest.mark.slow
def test_a_seed_gives_the_same_run_in_another_process(tmp_path):
    def train(name, *flags):
        return ["train", "a2c-cartpole", *SMALL, "--quiet", f"--run-dir={tmp_path / name}", *flags]

    subprocess.run([sys.executable, "-m", "jaxrl", *train("a")], check=True)
    main(train("b"))
    main(train("c", "--seed", "1"))
    a, b, c = ([record["loss"] for record in lines(tmp_path / name)] for name in "abc")
    assert a == b != c


def test_dry_run_prints_the_resolved_config(tmp_path, capsys, monkeypatch):
    monkeypatch.chdir(tmp_path)
    flags = ["--lr", "1e-4", "--network", "[32, 32]", "--no-normalize-obs", "--shared_network"]
    assert main(["train", "PPO-CartPole", "--dry-run", *flags, "--max-grad-norm", "none"]) == 0
    shown = yaml.safe_load(capsys.readouterr().out)
    expected = {"lr": 1e-4, "network": [32, 32], "normalize_obs": False, "shared_network": True}
    assert shown.items() >= (expected | {"max_grad_norm": None, "minibatch_size": 256}).items()
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ([], "COMMAND"),
        (["train"], "one preset or YAML file"),
        (["train", "ppo-cartpol"], "nearest is 'ppo-cartpole'"),
        (["train", "missing.yaml"], "missing.yaml: No such file"),
        (["train", "ppo-cartpole", "--gama", "1"], "nearest is 'gamma'"),
        (["train", "ppo-cartpole", "--gamma"], "gamma should be a number"),
        (["train", "ppo-cartpole", "--lr", "-1"], "lr should be greater"),
        (["train", "ppo-cartpole", "--lr", "[1"], "--lr, line 1"),
        (["train", "ppo-cartpole", "--env", "Pang-v5"], "nearest is 'Pong-v5'"),
    ],
)
def test_a_mistake_exits_with_2_and_one_line(tmp_path, monkeypatch, capsys, words, message):
    monkeypatch.chdir(tmp_path)
    assert main(words) == 2
    (line,) = capsys.readouterr().err.splitlines()
    assert message in line
    assert not list(tmp_path.iterdir())


def test_other_peoples_files_are_not_touched(tmp_path):
    (tmp_path / "config.yaml").write_text("mine")
    assert main(["train", "ppo-cartpole", "--run-dir", str(tmp_path)]) == 2
    assert [path.read_text() for path in tmp_path.iterdir()] == ["mine"]


def test_listing_presets_does_not_load_jax():
    code = "import sys, jaxrl.cli; jaxrl.cli.main(['presets']); assert 'jax' not in sys.modules"
    assert b"ppo-pong" in subprocess.check_output([sys.executable, "-c", code])
