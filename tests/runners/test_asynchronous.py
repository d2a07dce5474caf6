import itertools
import subprocess
import sys
import threading
import time
import traceback

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jaxrl
from jaxrl import ConfigError, NonFiniteError
from jaxrl.axis import Axis
from jaxrl.runners.asynchronous.actors import Published
from jaxrl.runners.asynchronous.halves import halves_of
from tests.probes import (
    KEY,
    Corridor,
    Scripted,
    assert_same,
    compilations,
    flat,
    learned,
    rollout,
    settings,
    tiny,
)

KINDS = pytest.mark.parametrize("agent", ["a3c", "impala", "dqn"])


def actor_threads():
    return [thread for thread in threading.enumerate() if thread.name.startswith("jaxrl-actor")]


@pytest.mark.slow
@pytest.mark.parametrize(("prefix", "recurrent"), [("", None), ("gymnasium:", "gru")])
def test_one_a3c_actor_equals_a2c(prefix, recurrent):
    shared = {"env": f"{prefix}Pendulum-v1", "lr": 1e-3, "recurrent": recurrent, "log_every": 64}
    a2c, a3c = tiny("a2c", **shared)(KEY), tiny("a3c", num_actors=1, **shared)(KEY)
    np.testing.assert_allclose(
        learned(a3c.state.learner), learned(a2c.state.learner), rtol=1e-4, atol=1e-5
    )
    assert a3c.metrics["staleness"].tolist() == [0, 0]


@pytest.mark.slow
def test_impala_without_lag_equals_a2c():
    shared = {
        "total_steps": 32,
        "env_kwargs": {"max_steps_in_episode": 5},
        "optimizer_eps": 1.0,
        "lr": 1.0,
    }
    a2c, impala = tiny("a2c", **shared)(KEY), tiny("impala", num_actors=1, **shared)(KEY)
    np.testing.assert_allclose(learned(impala.state.learner), learned(a2c.state.learner), atol=1e-5)


@pytest.mark.parametrize("agent", ["a3c", "impala"])
@pytest.mark.parametrize(("terminates", "values"), [(True, [1.5, 1]), (False, [2, 2])])
def test_learns_the_values_of_a_corridor(agent, terminates, values):
    sizes = {"num_envs": 8, "num_actors": 2, "total_steps": 50_000, "network": [16]}
    train = tiny(agent, env=Corridor(terminates), gamma=0.5, lr=[[0, 5e-3], [5e4, 0]], **sizes)
    np.testing.assert_allclose(train.policy(train(KEY).state).value(np.eye(2)), values, atol=0.05)


@pytest.mark.parametrize(("actors", "rollouts"), [(4, 1), (1, 3)])
def test_impalas_batch_is_independent_of_its_actors(actors, rollouts):
    sizes = {"num_envs": 2 * actors, "num_actors": actors, "rollouts_per_update": rollouts}
    train = tiny("impala", rollout_length=4, total_steps=96, max_staleness=99, **sizes)
    state = train(KEY).state
    assert int(state.learner.opt_state[1].count) == 96 / (rollouts * 2 * 4)
    assert int(state.step) == 96


@pytest.mark.parametrize("agent", ["a3c", "impala"])
def test_a_reset_step_teaches_nothing(agent):
    train = tiny(agent, env="envpool:CartPole-v1", rollout_length=64, num_actors=1)
    state, trajectory, _ = rollout(train)
    assert not trajectory.valid.all()

    @jax.jit
    def update(trajectory):
        halves = halves_of(train.agent.update)
        _, report = halves.actor_update(state.learner, state.per_env, state.hparams, trajectory)
        reports = [report._replace(usable=True)]
        return halves.learner_update(state.learner, None, state.hparams, reports, Axis())[0]

    poisoned = trajectory._replace(reward=jnp.where(trajectory.valid, trajectory.reward, 1e6))
    assert_same(update(trajectory), update(poisoned))


def test_actors_have_their_own_seeds_noise_and_exploration():
    log = {}
    train = tiny("dqn", env=lambda: Scripted(log=log), num_actors=2, epsilon=0.1)
    state = train.init(KEY)
    assert len(set(log["seeds"])) == len(np.unique(state.actors.key, axis=0)) == 4
    rates = [train.agent.actor_hparams({"epsilon": 0.1}, rank)["epsilon"] for rank in (0, 1)]
    assert rates == pytest.approx([0.1, 0.01])


class Paced(Scripted):
    """The first is made only to be looked at. The next 20, more than XLA has threads, are slow."""

    def __init__(self, number, counts):
        super().__init__()
        self.number, self.counts = number, counts

    def step(self, action):
        self.counts[self.number] = self.counts.get(self.number, 0) + 1
        # It waits for the others' progress, so the test does not depend on the machine's speed.
        deadline = time.monotonic() + 60
        while self.number <= 20 and self.counts.get(21, 0) < 400 and time.monotonic() < deadline:
            time.sleep(0.01)
        return super().step(action)


@pytest.mark.slow
@pytest.mark.parametrize("agent", ["a3c", "impala"])
def test_slow_actors_hold_up_no_other_and_their_stale_rollouts_are_left_out(agent):
    numbers, counts = itertools.count(), {}
    sizes = {"num_envs": 21, "num_actors": 21, "rollout_length": 4, "log_every": 504}
    train = tiny(
        agent, env=lambda: Paced(next(numbers), counts), max_staleness=2, total_steps=504, **sizes
    )
    metrics = train(KEY).metrics
    assert counts[21] >= 400 and sum(counts.values()) == 504
    assert metrics["max_staleness"] <= 2
    assert metrics["dropped"] > 0.1


@pytest.mark.slow
def test_asynchronous_dqn_holds_its_ratio_and_fills_each_actors_own_rows():
    log = {}
    sizes = {"num_envs": 8, "num_actors": 2, "devices": 2, "total_steps": 960, "replay_ratio": 0.3}
    sizes["replay_capacity"] = 8000
    state = tiny("dqn", env=lambda: Scripted(length=999, log=log), prioritized=True, **sizes)(
        KEY
    ).state
    assert int(state.learner.opt_state[1].count) == 960 * 0.3 // 8
    for frames, size, obs in zip(
        *jax.device_get((state.per_env.frames, state.per_env.size, state.actors.obs)), strict=True
    ):
        assert frames[:size, 0].tolist() == list(range(int(obs[0]) + 1))


@pytest.mark.slow
@KINDS
def test_actors_on_their_own_devices_feed_a_data_parallel_learner(agent):
    layout = {"num_envs": 8, "num_actors": 2, "devices": 2, "actor_devices": 2}
    train = tiny(agent, env="envpool:CartPole-v1", total_steps=1280, log_every=640, **layout)
    before, after = flat(train.init(KEY).params), train(KEY).state
    assert not np.allclose(before, flat(after.params))
    for leaf in jax.tree.leaves(after.learner):
        assert {shard.device.id for shard in leaf.addressable_shards} == {0, 1}
        assert_same(*(shard.data for shard in leaf.addressable_shards))


@pytest.mark.slow
@pytest.mark.parametrize(
    ("agent", "env"),
    [("a3c", "gymnasium:CartPole-v1"), ("impala", "envpool:CartPole-v1"), ("dqn", "CartPole-v1")],
)
def test_runs_resume_on_every_back_end(tmp_path, agent, env):
    config = settings(agent, env=env, num_actors=2)
    first = jaxrl.run(config, tmp_path, quiet=True).state
    assert_same(jaxrl.run(config, tmp_path, quiet=True).state.learner, first.learner)
    result = jaxrl.run(config | {"total_steps": 256}, tmp_path)
    assert result.metrics["step"].tolist() == list(range(32, 257, 32))


@pytest.mark.slow
@KINDS
def test_an_environments_error_arrives_and_no_thread_is_left(agent):
    train = tiny(agent, env=Scripted, env_kwargs={"fail_at": 50}, num_actors=2, total_steps=1e6)
    with pytest.raises(ZeroDivisionError, match="the simulator broke") as error:
        train(KEY)
    assert traceback.extract_tb(error.value.__traceback__)[-1].name == "step"
    assert not actor_threads()


def test_the_learners_error_arrives_and_no_thread_is_left():
    train = tiny("impala", total_steps=1e6)
    state = train.init(KEY)
    train.runner.compile(state)
    state.host.learner._learn = lambda *args: 1 / 0
    with pytest.raises(ZeroDivisionError):
        train.step(state)
    assert not actor_threads()


@pytest.mark.slow
def test_a_hung_environment_ends_the_process():
    script = """
import time
from tests.probes import KEY, Scripted, tiny
class Hung(Scripted):
    def step(self, action):
        time.sleep(1000 * (self.steps == 50))
        return super().step(action)
train = tiny("a3c", env=Hung, num_actors=2, total_steps=1e6, actor_timeout=1)
train(KEY)
"""
    result = subprocess.run(
        [sys.executable, "-c", script], capture_output=True, text=True, timeout=100
    )
    assert result.returncode == 1
    assert "has not finished a rollout in actor_timeout=1 s" in result.stderr


def test_divergence_stops_the_run():
    with pytest.raises(NonFiniteError, match="the loss became"):
        tiny("a3c", log_every=128)(KEY, {"lr": 1e30})


def test_mistakes_are_named():
    with pytest.raises(ConfigError, match="a3c's actors run in threads, so jit"):
        jax.jit(tiny("a3c"))(KEY)
    with pytest.raises(ConfigError, match="num_envs=4 cannot be split over 3 actors"):
        tiny("impala", num_actors=3)
    with pytest.raises(ConfigError, match=r"devices \+ actor_devices = 5, but JAX finds 4"):
        tiny("a3c", actor_devices=4)
    with pytest.raises(ConfigError, match="actor_timeout has no effect without num_actors"):
        tiny("dqn", actor_timeout=5)


def test_every_actor_plays_even_in_chunks_of_one_rollout():
    state = tiny("a3c", env=lambda: Scripted(length=999), log_every=8)(KEY).state
    assert state.actors.obs.min() > 0


@pytest.mark.parametrize("prefix", ["envpool:", "gymnasium:"])
def test_all_actors_share_their_programs_and_step_their_own_pools(prefix):
    train = tiny("a3c", env=f"{prefix}CartPole-v1", total_steps=32, log_every=32, network=[4])
    state = train.init(KEY)
    with compilations() as ahead:
        train.runner.compile(state)
    with compilations() as later:
        state, _ = train.step(state)
    assert len(ahead) == len(set(ahead)) >= 3 and not set(ahead) & set(later)
    # On another actor's pool, a cart would not move on from where this actor last saw it.
    followed, published = 0, Published.of(train.setup, state)
    for actor in range(4):
        own = jax.tree.map(lambda x, i=actor: x[i : i + 1], state.actors)
        t = jax.device_get(state.host.turn.rollout((published, np.int32(actor)), own)[1])
        if t.valid[0, 0] and not t.done[0, 0]:
            assert t.obs[1, 0, 0] == pytest.approx(t.obs[0, 0, 0] + t.obs[0, 0, 1] / 50, abs=1e-6)
            followed += 1
    assert followed >= 2
