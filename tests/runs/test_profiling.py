"""`jaxrl profile`, and the compilation cache."""

import re

import jax
import pytest

import jaxrl
from jaxrl.cli import main
from jaxrl.runs import cache


@pytest.mark.slow
def test_the_command_shows_the_speed_the_split_and_advice(capsys):
    flags = ["--num-epochs", "20", "--network", "[128, 128]", "--seconds", "0.1"]
    assert main(["profile", "ppo-cartpole", *flags]) == 0
    shown = capsys.readouterr().out
    assert re.match(r"cpu: [\d,]+ steps/s", shown) and re.search(r"learning \d+%", shown)
    assert "lower num_epochs" in shown


@pytest.mark.slow
def test_the_split_covers_replay_and_pools_on_several_devices():
    config = jaxrl.preset("dqn-cartpole", env="envpool:CartPole-v1", devices=2, network=[8])
    (found,) = jaxrl.profile(config, 0.1)
    assert list(found.shares) == ["acting", "learning", "environments"]
    assert sum(found.shares.values()) == pytest.approx(1) and found.shares["learning"] > 0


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
