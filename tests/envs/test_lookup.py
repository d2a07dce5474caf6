import builtins

import gymnasium
import pytest
from gymnasium import spaces

from jaxrl import ConfigError, PPOConfig
from jaxrl.envs import envpool_pool
from jaxrl.envs.lookup import find_env
from tests.probes import Corridor, Scripted


def find(env, **settings):
    return find_env(PPOConfig(env=env, **settings))


@pytest.mark.parametrize(
    ("name", "found"),
    [
        ("CartPole-v1", "gymnax:CartPole-v1"),
        ("Hopper-v4", "envpool:Hopper-v4"),
        ("Envpool:CartPole-v1", "envpool:CartPole-v1"),
        ("gymnasium:CartPole-v1", "gymnasium:CartPole-v1"),
        ("Scripted-v0", "gymnasium:Scripted-v0"),
    ],
)
def test_order_of_back_ends(name, found, monkeypatch):
    spec = gymnasium.envs.registration.EnvSpec("Scripted-v0", Scripted)
    monkeypatch.setitem(gymnasium.registry, "Scripted-v0", spec)
    assert find(name).name == found


@pytest.mark.parametrize(
    ("name", "sticky", "skip"),
    [
        ("Pong-v5", 0, 4),
        ("PongNoFrameskip-v4", 0, 4),
        ("PongDeterministic-v4", 0, 4),
        ("ALE/Pong-v5", 0.25, 4),
        ("PongNoFrameskip-v0", 0.25, 4),
        ("SpaceInvadersDeterministic-v4", 0, 3),
    ],
)
def test_atari_names_carry_their_protocol(name, sticky, skip):
    config = find(name).open([0]).pool.config
    assert (config["repeat_action_probability"], config["frame_skip"]) == (sticky, skip)
    assert config["stack_num"] == 1  # one frame crosses per step


@pytest.mark.parametrize(
    ("env", "options", "message"),
    [
        ("cartpole-v1", {}, "nearest is 'CartPole-v1'"),
        ("Brekout-v5", {}, "nearest is 'Breakout-v5'"),
        ("gymnaz:CartPole-v1", {}, "nearest is 'gymnax'"),
        ("Pong-v4", {}, "nearest is 'PongDeterministic-v4'"),
        ("CartPole-v1", {"gravty": 1}, "nearest is 'gravity'"),
        ("CartPole-v1", {"gravity": "low"}, "do not suit CartPole"),
        ("Pong-v5", {"noops_max": 1}, "nearest is 'noop_max'"),
        ("Pong-v5", {"noop_max": 0}, "noop_max should be a positive int"),
        ("Pong-v5", {"reward_clip": True}, "use the setting clip_rewards"),
        ("gymnasium:CartPole-v1", {"gravity": 1}, "unexpected keyword argument 'gravity'"),
        (Scripted, {"actions": spaces.Text(4)}, "Text actions are not supported"),
        (Scripted, {"actions": spaces.Box(0, 10**9, (1,), int)}, "over 100,000 options"),
        (lambda: 3, {}, "should make one gymnasium.Env"),
        (Corridor, {}, r"an instance: Corridor\(\)"),
    ],
)
def test_mistakes_are_named(env, options, message):
    with pytest.raises(ConfigError, match=message):
        find(env, env_kwargs=options)


@pytest.mark.parametrize(
    ("error", "advice"),
    [
        (ImportError("libEGL.so.1: cannot open shared object file"), "apt-get install libegl1"),
        (ModuleNotFoundError("No module named 'envpool'", name="envpool"), r"\[envpool\]"),
    ],
)
def test_a_missing_envpool_or_library_says_what_to_install(monkeypatch, error, advice):
    real = builtins.__import__

    def failing(name, *args, **kwargs):
        if name == "envpool":
            raise error
        return real(name, *args, **kwargs)

    envpool_pool.games.cache_clear()
    monkeypatch.setattr(builtins, "__import__", failing)
    with pytest.raises(ConfigError, match=advice):
        find("Pong-v5")
    assert find("gymnasium:CartPole-v1").spec.action.n == 2
