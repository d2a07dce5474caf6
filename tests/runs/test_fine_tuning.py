"""`init_from`: starting with another run's weights."""

import shutil
from pathlib import Path

import jax
import numpy as np
import pytest
from gymnax.environments import spaces
from gymnax.environments.classic_control import CartPole

import jaxrl
from jaxrl import ConfigError
from tests.probes import KEY, assert_same, compilations, flat, settings, slow

FORMAT_1 = Path(__file__).parent / "format_1"


class ThreeActions(CartPole):
    def action_space(self, params=None):
        return spaces.Discrete(3)


def files(folder):
    return {x: (x.stat().st_mtime_ns, x.is_file() and x.read_bytes()) for x in folder.rglob("*")}


@pytest.fixture(scope="module")
def source(tmp_path_factory):
    result = jaxrl.run(settings("a2c"), tmp_path_factory.mktemp("source [1]"), quiet=True)
    before = files(result.run_dir)
    yield result
    assert files(result.run_dir) == before


def test_weights_and_normalizers_are_taken_and_the_rest_is_new(source):
    config = settings("ppo", lr=0.5)
    train = jaxrl.make_train(config | {"init_from": source.run_dir})
    state, fresh, old = train.init(KEY), jaxrl.make_train(config).init(KEY), source.state.learner
    taken = {name: getattr(old, name) for name in ("params", "obs_stats", "return_stats")}
    assert_same(state, fresh.replace(learner=fresh.learner._replace(**taken)))
    many = jax.vmap(train.init)(jax.random.split(KEY, 2))
    np.testing.assert_array_equal(flat(jax.tree.map(lambda x: x[1], many.params)), flat(old.params))


@pytest.mark.parametrize("changes", [{}, *slow({"devices": 2}, {"env": "envpool:CartPole-v1"})])
def test_it_compiles_once_and_a_second_start_is_like_the_first(source, changes):
    train = jaxrl.make_train(settings("a2c", init_from=source.run_dir, **changes))
    state = train.step(train.init(KEY))[0]
    with compilations() as names:
        train.step(state)
    assert not names
    assert_same(train.init(KEY).params, source.state.params)


def test_new_heads_keep_the_hidden_layers(source):
    config = settings("a2c", env=ThreeActions())
    fresh = jaxrl.make_train(config).init(KEY)
    state = jaxrl.make_train(config | {"init_from": source.run_dir, "new_heads": True}).init(KEY)
    hidden = {name: source.state.params[name] for name in ("torso", "value_torso")}
    assert_same(state.params, fresh.params | hidden)
    assert_same(state.learner.obs_stats, source.state.learner.obs_stats)
    assert_same(state.learner.return_stats, fresh.learner.return_stats)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"env": ThreeActions()}, r"policy.params.Dense_0.bias is float32\[2\] there.*new_heads"),
        ({"network": [9]}, r"torso.params.Dense_0.bias is float32\[8\] there and float32\[9\]"),
        ({"network": [8, 8], "new_heads": True}, "Dense_1.bias is missing there"),
        ({"shared_network": True}, "value_torso.* missing here"),
        ({"env": "Acrobot-v1", "new_heads": True}, r"Dense_0.kernel is float32\[4, 8\] there"),
        ({"activation": "relu"}, "activation is tanh there and relu here"),
        ({"normalize_obs": False}, "normalize_obs is True there and False here"),
        ({"init_from": "nowhere"}, "should be a run directory with a checkpoint"),
        ({"init_from": None, "new_heads": True}, "no effect without init_from"),
    ],
)
def test_what_does_not_fit_is_named_and_no_directory_is_made(source, tmp_path, changes, message):
    with pytest.raises(ConfigError, match=message):
        jaxrl.run(settings("a2c", init_from=source.run_dir) | changes, tmp_path / "run")
    assert not (tmp_path / "run").exists()


def test_a_run_cannot_start_from_itself(source):
    with pytest.raises(ConfigError, match="holds another run: init_from is None there"):
        jaxrl.run(settings("a2c", init_from=source.run_dir), source.run_dir)


def test_a_resume_needs_no_source_and_refuses_a_changed_one(source, tmp_path):
    copy = shutil.copytree(source.run_dir, tmp_path / "source")
    config = settings("a2c", init_from=copy, lr=0)
    jaxrl.run(config, tmp_path / "run", quiet=True)
    jaxrl.run(settings("a2c", total_steps=160), copy, quiet=True)
    with pytest.raises(ConfigError, match="the run in init_from has changed"):
        jaxrl.run(config, tmp_path / "run", quiet=True)
    shutil.rmtree(copy)
    again = jaxrl.run(config, tmp_path / "run", quiet=True)
    assert_same(again.state.params, source.state.params)


@pytest.mark.parametrize("agent", slow("dqn", "pqn", "sac"))
def test_other_agents_keep_their_targets_and_renew_their_heads(agent, tmp_path):
    config = settings(agent, network=[8, 8])
    old = jaxrl.run(config, tmp_path, quiet=True).state.learner
    whole, renewed = (
        jaxrl.make_train(config | {"init_from": tmp_path, "new_heads": x}).init(KEY).learner
        for x in (False, True)
    )
    for part in ("params", "target", "obs_stats", "reward_stats", "return_stats"):
        assert_same(getattr(whole, part, None), getattr(old, part, None))
    new, was = (x.params.get("actor", x.params) for x in (renewed, old))
    assert_same(new["torso"], was["torso"])
    assert not np.array_equal(flat(new["head"]), flat(was["head"]))


def test_a_run_of_format_1_is_a_source(tmp_path):
    old = shutil.copytree(FORMAT_1 / "dqn", tmp_path / "dqn")
    train = jaxrl.make_train(jaxrl.load_config(old, init_from=old))
    assert_same(train.init(KEY).params, jaxrl.load_policy(old).params)
