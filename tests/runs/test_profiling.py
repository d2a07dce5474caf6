"""`jaxrl profile`, and where a run is put. The CPU stands in for a GPU."""

import re

import jax
import pytest

import jaxrl
from jaxrl.cli import main
from jaxrl.runs import cache, placing

SMALL = jaxrl.PPOConfig(env="CartPole-v1")


def test_the_command_shows_the_speed_the_split_and_advice(capsys):
    flags = ["--num-epochs", "20", "--network", "[128, 128]", "--seconds", "0.1"]
    assert main(["profile", "ppo-cartpole", *flags]) == 0
    shown = capsys.readouterr().out
    assert re.match(r"cpu: [\d,]+ steps/s", shown) and re.search(r"learning \d+%", shown)
    assert "lower num_epochs" in shown


@pytest.fixture
def speeds(monkeypatch):
    table = {}
    monkeypatch.setattr(placing, "platforms", lambda: ["gpu", "cpu"])
    monkeypatch.setattr(placing, "time_on", lambda _, x, seconds: (None, None, table[x]))
    return table


@pytest.mark.parametrize(("cpu", "chosen"), [(50, "gpu"), (105, "gpu"), (115, "cpu")])
def test_a_small_run_goes_where_it_is_clearly_faster(speeds, cpu, chosen):
    speeds.update(gpu=100, cpu=cpu)
    config, why = placing.place(SMALL, None)
    assert config.platform == chosen and f"{cpu} steps/s on the cpu" in why


def test_nothing_is_timed_for_large_resumed_or_placed_runs(speeds):
    for large in ({"env": "Pong-v5"}, {"num_envs": 4096}, {"devices": 2}):
        assert placing.place(SMALL.replace(**large), None)[0].platform == "gpu"
    earlier = {"config": {"platform": "cpu"}}
    assert placing.place(SMALL, earlier)[0].platform == "cpu"
    assert placing.place(SMALL.replace(platform="gpu"), earlier)[0].platform == "gpu"


def test_the_choice_is_printed_recorded_and_kept(speeds, tmp_path, capsys):
    speeds.update(gpu=100, cpu=200)
    config = SMALL.replace(total_steps=32, num_envs=4, rollout_length=8, network=[8])
    jaxrl.run(config, tmp_path)
    assert "200 steps/s on the cpu, 100 on the gpu" in capsys.readouterr().err
    assert jaxrl.load_config(tmp_path / "config.yaml").platform == "cpu"
    speeds.update(gpu=900)
    assert jaxrl.run(config, tmp_path, quiet=True).config.platform == "cpu"


def test_the_cache_is_private_and_capped_unless_you_have_your_own(tmp_path, monkeypatch):
    changed, own = {}, jax.config.jax_compilation_cache_dir
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    update = jax.config.update
    monkeypatch.setattr(jax.config, "update", changed.__setitem__)
    jaxrl.cache_compilations()
    assert not changed
    update("jax_compilation_cache_dir", None)
    try:
        jaxrl.cache_compilations()
    finally:
        update("jax_compilation_cache_dir", own)
    assert changed["jax_compilation_cache_max_size"] == cache.MAX_BYTES
    assert (tmp_path / "jaxrl").stat().st_mode & 0o777 == 0o700
