"""Schedules that follow the run's length, and switching one part of a config."""

import optax
import pytest
from hypothesis import given
from hypothesis import strategies as st

import jaxrl
from jaxrl import ConfigError, PPOConfig, presets
from jaxrl.config import as_config
from jaxrl.errors import unknown
from tests.probes import KEY, tiny

ATARI = ("atari", "pixels")


def schedules(config):
    settings = config.resolve(ATARI, "cpu").traced()
    return {name: x for name, x in settings.items() if isinstance(x, tuple)}


@pytest.mark.parametrize("name", presets.names())
def test_a_presets_schedules_follow_its_length(name):
    usual = jaxrl.preset(name)
    longer = schedules(usual.replace(total_steps=3 * usual.total_steps))
    for setting, points in schedules(usual).items():
        assert [x for x, _ in longer[setting]] == pytest.approx([3 * x for x, _ in points], abs=2)


@given(st.integers(1, 10**12), st.sets(st.integers(0, 200), min_size=2, max_size=5))
def test_shares_become_rising_steps(total, percents):
    lr = [[f" {x}% ", 1] for x in sorted(percents)]
    steps = [x for x, _ in schedules(PPOConfig(env="X", total_steps=total, lr=lr))["lr"]]
    assert steps == sorted(set(steps))
    assert steps == pytest.approx([x * total / 100 for x in sorted(percents)], abs=10)


@pytest.mark.parametrize(
    ("lr", "message"),
    [
        ([[0.0, 1e-3], [1.0, 0.0]], "as a percentage"),
        ([[0, 1e-3], [0.5, 1e-4], [1, 0]], "as a percentage"),
        ([["50%", 1], ["10%", 0]], "rising steps"),
        ([["50%", 1], [100, 0]], "step 100 follows step 500,000"),
        ([["half%", 1]], "lr"),
    ],
)
def test_mistaken_schedules_are_named(lr, message):
    with pytest.raises(ConfigError, match=message):
        schedules(PPOConfig(env="X", lr=lr))


def test_an_override_may_be_relative_too():
    rates = tiny("a2c", log_every=32)(KEY, {"lr": [["0%", 0.4], ["100%", 0]]}).metrics["lr"]
    assert rates == pytest.approx([0.4, 0.3, 0.2, 0.1])


ROUTES = {
    "keywords": jaxrl.preset,
    "replace": lambda name, **changes: jaxrl.preset(name).replace(**changes),
    "stored": lambda name, **changes: jaxrl.preset(name).resolve(ATARI, "cpu").replace(**changes),
}


@pytest.mark.parametrize("route", ROUTES)
@pytest.mark.parametrize(
    ("name", "changes", "expected"),
    [
        ("rainbow-atari", {"noisy": False}, {"epsilon": ((0, 1), (5_000_000, 0.01))}),
        ("rainbow-atari", {"prioritized": False}, {"priority_beta": 0.5}),
        ("rainbow-atari", {"target_mix": 0.01}, {"target_period": None}),
        ("dqn-pong", {"target_period": 500}, {"target_mix": None}),
        ("dqn-pong", {"target_mix": None}, {"target_period": 1000}),
        ("dqn-atari", {"num_atoms": 51}, {"huber_delta": 1, "v_max": 10}),
        ("a3c-pong", {"recurrent": None}, {"recurrent_size": 128}),
        ("ppo-pong", {"optimizer": optax.adam(1e-3)}, {"lr": None}),
    ],
)
def test_switching_one_part_gives_a_sound_config(route, name, changes, expected):
    config = ROUTES[route](name, **changes).resolve(ATARI, "cpu")
    assert vars(config).items() >= (changes | expected).items()


def test_what_the_user_gave_for_nothing_is_still_refused():
    with pytest.raises(ConfigError, match="priority_beta has no effect"):
        jaxrl.preset("rainbow-atari", prioritized=False, priority_beta=1)
    with pytest.raises(ConfigError, match="priority_beta has no effect"):
        as_config({"agent": "dqn", "env": "X", "priority_beta": 1}, seed=1)
    with pytest.raises(ConfigError, match="v_max has no effect"):
        as_config({"agent": "dqn", "env": "X", "priority_beta": 1, "v_max": 3}, prioritized=True)


def test_atoms_that_were_unused_do_not_outlast_the_switch_to_c51():
    assert tiny("dqn").config.replace(num_atoms=5).resolve((), "cpu").v_max == 100


def test_target_mix_can_be_an_override():
    learner = tiny("dqn")(KEY, {"target_mix": 1.0}).state.learner
    assert optax.tree.allclose(learner.target, learner.params)


def test_a_name_is_offered_only_if_it_is_near():
    names = list(PPOConfig.fields())
    assert str(unknown("setting", "gama", names)).endswith("the nearest is 'gamma'")
    assert str(unknown("setting", "wandb", names)) == "unknown setting 'wandb'"
    assert str(unknown("agent", "sac", ["ppo", "dqn"])).endswith("choose from dqn, ppo")
