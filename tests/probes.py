"""Tiny environments whose right answers are known, and shared helpers."""

import contextlib
import functools
import json
import subprocess
import sys
import time

import gymnasium
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from gymnax.environments import environment, spaces

import jaxrl
from jaxrl.agents.dqn_agent import DQN
from jaxrl.envs.base import HostSource
from jaxrl.runners.acting.rollout import Rollout
from jaxrl.runners.agent.hparams import at_step

KEY = jax.random.key(0)
TINY = {"env": "CartPole-v1", "num_envs": 4, "rollout_length": 8, "total_steps": 128}
REPLAY = {"learning_starts": 0, "batch_size": 8, "replay_ratio": 4, "replay_capacity": 1000}
SAC = REPLAY | {"env": "Pendulum-v1", "network": [8], "critic_layers": [8]}


class Corridor(environment.Environment):
    """Two steps with reward 1, then a termination or a time limit. It observes the time.

    The last observation is that of step 1 again, so a truncated corridor is worth 1 / (1 - gamma).
    """

    def __init__(self, terminates):
        self.terminates = terminates

    @property
    def default_params(self):
        return environment.EnvParams(max_steps_in_episode=2)

    def reset_env(self, key, params):
        return jnp.array([1.0, 0.0]), environment.EnvState(time=0)

    def step_env(self, key, state, action, params):
        state = environment.EnvState(time=state.time + 1)
        return jnp.array([0.0, 1.0]), state, 1.0, (state.time == 2) & self.terminates, {}

    def action_space(self, params):
        return spaces.Discrete(2)

    def observation_space(self, params):
        return spaces.Box(0, 1, (2,))


class Fork(Corridor):
    """A corridor in which action 1 pays 1 and action 0 pays nothing."""

    def step_env(self, key, state, action, params):
        obs, state, _, terminated, info = super().step_env(key, state, action, params)
        return obs, environment.EnvState(time=state.time), 1.0 * action, terminated, info


class Scripted(gymnasium.Env):
    """Observes its step number, ends after `length` steps, and records what it is given."""

    def __init__(self, actions=None, length=3, truncates=False, log=None, fail_at=None):
        self.action_space = actions or gymnasium.spaces.Discrete(2)
        self.observation_space = gymnasium.spaces.Box(0, 1000, (1,))
        self.length, self.truncates, self.fail_at = length, truncates, fail_at
        self.log = {} if log is None else log
        self.steps = 0

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        if seed is not None:
            self.log.setdefault("seeds", []).append(seed)
        self.time = 0
        return np.zeros(1, np.float32), {}

    def step(self, action):
        self.log.setdefault("actions", []).append(action)
        self.time += 1
        self.steps += 1
        if self.steps == self.fail_at:
            raise ZeroDivisionError("the simulator broke")
        end = self.time == self.length
        obs = np.float32([self.time])
        return obs, 5.0, end and not self.truncates, end and self.truncates, {}

    def close(self):
        self.log["closed"] = self.log.get("closed", 0) + 1


def showing(space, actions=None, obs=None):
    """Makes environments with these spaces, which show `obs`, or else samples of the space."""

    class Showing(Scripted):
        def __init__(self):
            super().__init__(actions)
            self.observation_space = space

        def reset(self, **options):
            space.seed(0)
            return space.sample() if obs is None else obs, super().reset(**options)[1]

        def step(self, action):
            return space.sample() if obs is None else obs, *super().step(action)[1:]

    return Showing


def tiny(agent="ppo", **changes):
    own = {"dqn": REPLAY, "sac": SAC}.get(agent, {})
    return jaxrl.make_train({"agent": agent} | TINY | own | changes)


def slow(*cases):
    return [pytest.param(case, marks=pytest.mark.slow) for case in cases]


def rollout(train, key=KEY):
    """The first state, and the trajectory and episodes that one device collects from it."""
    state = train.init(key)
    groups = [train.source]
    if isinstance(train.source, HostSource):
        groups = state.host.pools.groups[0]
    envs = train.setup.environments([groups])
    acting = train.setup.acting(state.learner, at_step(state.hparams, state.step))

    def run(actors):
        return Rollout(envs, acting, actors, train.config.rollout_length).run(jnp.int32(0))[1:]

    # With the options of conftest.py, a long rollout of frames would take minutes.
    compiled = jax.jit(run, compiler_options={"xla_backend_extra_options": ""})
    return state, *jax.block_until_ready(compiled(state.actors))


def q_network(train, learner):
    """The network that DQN gives to `dqn_update`, with its normalizer and its mask."""
    return functools.partial(DQN(train.config, train.spec)._predict, learner.obs_stats)


def flat(tree):
    return np.concatenate([np.ravel(leaf) for leaf in jax.tree.leaves(tree)])


def learned(learner):
    """Its numbers, without the normalizers' rounding remainders, which are noise."""
    leaves = jax.tree.leaves_with_path(learner)
    return flat([leaf for path, leaf in leaves if "lost" not in jax.tree_util.keystr(path)])


def assert_same(a, b):
    jax.tree.map(np.testing.assert_array_equal, a, b)


def settings(agent, **changes):
    """A tiny run that uses every part of the agent's state."""
    own = {
        "ppo": {"kl_coef": 0.2, "kl_target": 1e-3},
        "dqn": REPLAY
        | {"prioritized": True, "epsilon": [[0, 1], [500, 0.1]], "target_period": 96, "lr": 1e-3},
        "pqn": {"epsilon": [[0, 1], [500, 0.1]], "recurrent": "gru", "recurrent_size": 4},
        "sac": SAC | {"prioritized": True},
    }
    return {"agent": agent, **TINY, "network": [8], "log_every": 32} | own.get(agent, {}) | changes


def records(run_dir):
    """metrics.jsonl without the clocks."""
    lines = map(json.loads, (run_dir / "metrics.jsonl").read_text().splitlines())
    return [{k: x for k, x in r.items() if k not in ("elapsed", "steps_per_second")} for r in lines]


def steps_saved(run_dir):
    return sorted(int(p.name) for p in run_dir.glob("checkpoints/*") if p.name.isdigit())


def command(config, run_dir):
    flags = [f"--{name}={json.dumps(value)}" for name, value in config.items()]
    source = run_dir.with_suffix(".yaml")
    source.write_text(f"agent: {config['agent']}\nenv: CartPole-v1")
    return [sys.executable, "-m", "jaxrl", "train", source, *flags, "--run-dir", run_dir]


@contextlib.contextmanager
def started(words, until, env=None):
    with subprocess.Popen(words, stderr=subprocess.PIPE, text=True, env=env) as process:
        try:
            deadline = time.monotonic() + 120
            while not until():
                assert process.poll() is None, process.stderr.read()
                assert time.monotonic() < deadline
                time.sleep(0.002)
            yield process
        finally:
            process.kill()


def logging(run_dir):
    return lambda: any(path.stat().st_size for path in run_dir.glob("metrics.jsonl"))


DOORS = {
    "picture": gymnasium.spaces.Box(0, 255, (5, 5, 1), np.uint8),
    "dial": gymnasium.spaces.Box(0, 2000, (2,), np.float32),
    "room": gymnasium.spaces.Discrete(3),
    "action_mask": gymnasium.spaces.MultiBinary(3),
}


def doors_obs(xp, time, locked):
    return {
        "picture": xp.full((5, 5, 1), 51 * time, xp.uint8),
        "dial": xp.asarray([1000.5, 7.0], xp.float32) + time,
        "room": xp.asarray(time, xp.int32),
        "action_mask": xp.arange(3) != locked,
    }


class Doors(environment.Environment):
    """Two steps. Door `time` is locked, and would pay 100; door 2 pays 1 and the other nothing."""

    @property
    def default_params(self):
        return environment.EnvParams(max_steps_in_episode=9)

    def reset_env(self, key, params):
        return doors_obs(jnp, 0, 0), environment.EnvState(time=0)

    def step_env(self, key, state, action, params):
        reward, time = 100.0 * (action == state.time) + (action == 2), state.time + 1
        return doors_obs(jnp, time, time), environment.EnvState(time=time), reward, time == 2, {}

    def action_space(self, params):
        return spaces.Discrete(3)

    def observation_space(self, params):
        return spaces.Dict(DOORS)


class HostDoors(gymnasium.Env):
    """The same for gymnasium. `spoil` changes each observation after the first."""

    action_space, observation_space = gymnasium.spaces.Discrete(3), gymnasium.spaces.Dict(DOORS)

    def __init__(self, spoil=None):
        self.spoil = spoil or (lambda obs: obs)

    def reset(self, *, seed=None, options=None):
        self.time = 0
        return doors_obs(np, 0, 0), {}

    def step(self, action):
        reward, self.time = 100.0 * (action == self.time) + (action == 2), self.time + 1
        return self.spoil(doors_obs(np, self.time, self.time)), reward, self.time == 2, False, {}


@contextlib.contextmanager
def compilations():
    """The names of the programs that are compiled, or read from the cache, inside the block."""
    names = []

    def listen(event, seconds, fun_name="", **_):
        if event.endswith("backend_compile_duration"):
            names.append(fun_name)

    jax.monitoring.register_event_duration_secs_listener(listen)
    try:
        yield names
    finally:
        jax.monitoring.unregister_event_duration_listener(listen)
