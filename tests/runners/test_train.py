import jax
import jax.numpy as jnp
import numpy as np
import pytest

from jaxrl import ConfigError
from jaxrl.counter import Counter
from jaxrl.runners.synchronous import chunk
from tests.probes import KEY, assert_same, compilations, flat, slow, tiny

KEYS = jax.random.split(KEY, 3)


def test_call_jit_and_own_loop_agree():
    train = tiny(total_steps=150, log_every=64)
    out, jitted = train(KEY), jax.jit(train)(KEY)
    assert out.metrics["step"].tolist() == jitted.metrics["step"].tolist() == [64, 128, 160]
    assert (out.metrics["step"].dtype, jitted.metrics["step"].dtype) == (np.int64, np.float32)
    np.testing.assert_allclose(flat(out.state.params), flat(jitted.state.params), atol=1e-5)

    first = state = train.init(jax.random.PRNGKey(0))
    for _ in range(train.num_chunks):
        state, _ = train.step(state)
    assert_same(state, out.state)
    assert first.actors.obs.is_deleted()
    assert train.step(state)[1]["step"] == 160 + 64


@pytest.mark.parametrize("agent", ["ppo", *slow("dqn", "pqn", "sac")])
def test_vmap_over_seeds_and_settings_equals_lone_runs(agent):
    train, lrs = tiny(agent), jnp.array([0.0, 1e-3, 1e-2])
    batch = jax.jit(jax.vmap(lambda key, lr: train(key, {"lr": lr})))(KEYS, lrs)
    assert batch.metrics["episode_return"].shape == (3, 4)
    for index in range(3):
        lone = train(KEYS[index], {"lr": lrs[index]}).state.params
        own = jax.tree.map(lambda x, index=index: x[index], batch.state.params)
        np.testing.assert_allclose(flat(own), flat(lone), atol=1e-4)


@pytest.mark.parametrize("agent", ["a2c", "dqn"])
def test_init_and_step_under_vmap(agent):
    train = tiny(agent, env="Breakout-MinAtar")
    state, metrics = jax.vmap(train.step)(jax.vmap(train.init)(KEYS))
    assert state.step.exact().tolist() == metrics["step"].tolist() == [32] * 3


@pytest.mark.parametrize("wrap", [jax.jit, lambda f: lambda x: jax.jit(lambda: f(x))()])
def test_transforms_of_a_host_run_say_what_to_do(wrap):
    train = tiny(env="envpool:CartPole-v1")
    for function, argument in [(train, KEY), (train.step, train.init(KEY))]:
        with pytest.raises(ConfigError, match=r"runs on the host.*Call it directly"):
            wrap(function)(argument)
    with pytest.raises(ConfigError, match="runs on the host"):
        jax.vmap(train)(KEYS)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ((KEY, {"lrr": 1}), "nearest is 'lr'"),
        ((KEY, {"num_envs": 8}), "belongs in the config"),
        ((KEY, {"gamma": 2}), "gamma should be"),
        ((KEY, {"kl_target": 0.1}), "no effect"),
        ((0,), "takes one key"),
        ((KEYS,), "use jax.vmap"),
    ],
)
def test_bad_arguments(arguments, message):
    with pytest.raises(ConfigError, match=message):
        tiny()(*arguments)


@pytest.mark.parametrize("sizes", [{}, {"num_envs": 8, "num_epochs": 2, "devices": 4}])
def test_schedules_and_counts_follow_environment_steps(sizes):
    train = tiny(lr=[[0, 7e-4], [2e7, 1e-12]], **sizes)
    size = train.config.rollout_size

    def step_from(start, overrides=None):
        state, metrics = train.step(train.init(KEY, overrides).replace(step=Counter.of(start)))
        assert int(state.step) == metrics["step"] == start + size
        return metrics["lr"]

    assert step_from(10**7) == pytest.approx(3.5e-4)
    assert all(0 < step_from(start) < 1e-9 for start in (2 * 10**7 - 1, 2 * 10**7, 10**9))
    for start in (2**31 - 10, 2**32 - 10, 2**32 + 10):
        assert step_from(start, {"lr": [[0, 0], [2**33, 1]]}) == pytest.approx(start / 2**33)


@pytest.mark.parametrize("word", [2**31, 2**32])
def test_a_run_ends_exactly_across_a_word(word):
    train = tiny("a2c", total_steps=word + 60, log_every=96)
    state, first = train.step(train.init(KEY).replace(step=Counter.of(word - 100)))
    assert [first["step"], train.step(state)[1]["step"]] == [word - 4, word + 60]


@pytest.mark.slow
@pytest.mark.parametrize("agent", ["ppo", "dqn"])
def test_program_and_memory_do_not_grow_with_the_run(agent):
    sizes = []
    for total, updates in [(1e5, 10), (1e9, 1000)]:
        train = tiny(agent, total_steps=total, log_every=32 * updates)
        program = train.runner.compile(train.init(KEY))
        memory = program.memory_analysis()
        lines = sum(" = " in line for line in program.as_text().splitlines())
        sizes.append([lines, memory.temp_size_in_bytes + memory.output_size_in_bytes])
    np.testing.assert_allclose(sizes[0], sizes[1], rtol=0.1)


@pytest.mark.parametrize("env", ["Catch-bsuite", "envpool:CartPole-v1"])
@pytest.mark.parametrize(("agent", "devices"), [("a2c", 1), ("dqn", 4)])
def test_a_run_is_traced_once(monkeypatch, env, agent, devices):
    traces, iterate = [], chunk.iterate
    monkeypatch.setattr(chunk, "iterate", lambda *args: traces.append(1) or iterate(*args))
    train = tiny(agent, env=env, devices=devices, total_steps=160, log_every=64)
    state = train.init(KEY)
    train.runner.compile(state)
    for _ in range(train.num_chunks):
        state, _ = train.step(state)
    assert len(traces) == 1


@pytest.mark.slow
@pytest.mark.parametrize("env", ["CartPole-v1", "envpool:CartPole-v1"])
@pytest.mark.parametrize("agent", ["ppo", "dqn"])
def test_the_log_period_does_not_change_the_run(agent, env):
    a, b = (tiny(agent, env=env, total_steps=320, log_every=period)(KEY) for period in (32, 96))
    assert_same((a.state.learner, a.state.actors), (b.state.learner, b.state.actors))
    assert a.metrics["episodes"].sum() == b.metrics["episodes"].sum() > 0


@pytest.mark.slow
def test_two_host_states_do_not_share_environments():
    train = tiny(env="envpool:CartPole-v1")
    states = [train.init(KEY), train.init(KEY)]
    for _ in range(2):
        states = [train.step(state)[0] for state in states]
    assert_same(states[0].actors, states[1].actors)


@pytest.mark.parametrize("agent", ["ppo", "dqn"])
def test_the_seed_the_numbers_and_the_length_stay_out_of_the_program(agent):
    def program(**changes):
        runner = tiny(agent, log_every=None, **changes).runner
        return runner.lower(runner.abstract_state())[0].as_text()

    assert program(total_steps=1e4, lr=0.2) == program(total_steps=3e5, seed=1, lr=0.1, gamma=0.5)


@pytest.mark.parametrize(
    "changes",
    [
        {},
        {"devices": 2},
        pytest.param({"env": "envpool:CartPole-v1"}, marks=pytest.mark.slow),
        pytest.param({"agent": "impala"}, marks=pytest.mark.slow),
        pytest.param(
            {"agent": "dqn", "env": "envpool:CartPole-v1", "replay_storage": "host"},
            marks=pytest.mark.slow,
        ),
    ],
)
def test_step_can_compile_during_init(changes):
    train = tiny(**{"agent": "a2c"} | changes)
    with compilations() as ahead:
        state = train.init(KEY, compile_step=True)
    with compilations() as later:
        train.step(train.step(state)[0])
    programs = {"jit(advance)", "jit(spread)", "jit(_learn)"}
    assert programs & set(ahead) and not programs & set(later)
