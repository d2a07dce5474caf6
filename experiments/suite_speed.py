"""Speeds on the other suites, each with its preset's task, network and number of environments.

    python experiments/suite_speed.py navix craftax  # collecting, beside a bare scan
    python experiments/suite_speed.py brax.training  # PPO, beside Brax's own

The bare scan steps the raw environment with the same policy and keeps the final observations. At
each step where any episode has ended, it resets all environments and picks the ended ones.
"""

import argparse
import functools
import itertools
import statistics
import time
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
from benchmark import contest, ours, raw_envs

import jaxrl
from jaxrl import presets
from jaxrl.config.types import SUITES

KEY, STEPS = jax.random.key(0), 256


def config_of(suite: str) -> Any:
    return jaxrl.preset(next(x for x in presets.names() if x.startswith(f"ppo-{suite}-")))


def collector(suite: str, bare: bool) -> contest.Contender:
    config = config_of(suite)
    count, options = config.with_defaults(()).num_envs, config.env_kwargs
    envs, start = jaxrl.make_envs(config.env, KEY, count, env_kwargs=options)
    agent, hparams = jaxrl.make_agent(config, envs.spec), config.hparams(envs.spec)
    learner = agent.init(KEY, hparams, count)[0]

    def collect(learner: Any, actors: Any) -> Any:
        act = functools.partial(agent.act, learner, hparams)
        return jaxrl.rollout(envs, act, actors, STEPS, noise=agent.noise)

    if bare:
        raw = raw_envs.make(config.env, options)
        collect = functools.partial(bare_scan, raw, envs.spec, agent, hparams)
        start = jax.jit(jax.vmap(raw.reset))(jax.random.split(KEY, count)), KEY
    program, state = jax.jit(collect), [jax.tree.map(strong, start)]

    def work() -> int:
        state[0] = jax.block_until_ready(program(learner, state[0]))[0]
        return count * STEPS

    return contest.Contender(work, None)


def strong(x: Any) -> Any:
    return x if jnp.issubdtype(x.dtype, jax.dtypes.prng_key) else x.astype(x.dtype)


def bare_scan(raw: Any, spec: Any, agent: Any, hparams: Any, learner: Any, start: Any) -> Any:
    (key, noise_key, env_key), pack = jax.random.split(start[1], 3), spec.observation.pack
    count = len(pack(start[0][1]))
    noise = agent.noise(noise_key, STEPS * count).reshape(STEPS, count, -1)

    def step(before: Any, random: Any) -> Any:
        (state, obs), (noise, keys) = before, random
        action, _, extras = agent.act(learner, hparams, pack(obs), None, noise)
        given = keys[0], state, spec.action.to_env(action)
        state, final, reward, terminated, last = jax.vmap(raw.step)(*given)
        after = jax.tree.map(
            lambda x, old: jnp.asarray(x).astype(old.dtype), (state, final), before
        )

        def with_resets() -> Any:
            pick = jax.vmap(lambda flag, a, b: jnp.where(flag, a.astype(b.dtype), b))
            return jax.tree.map(functools.partial(pick, last), jax.vmap(raw.reset)(keys[1]), after)

        kept = pack(obs), pack(final), action, extras, reward, terminated, last
        return jax.lax.cond(last.any(), with_resets, lambda: after), kept

    keys = jax.random.split(env_key, (STEPS, 2, count))
    end, kept = jax.lax.scan(step, start[0], (noise, keys))
    return (end, key), kept


def beside_brax_training(turns: int) -> str:
    """Brax's `train` cannot take turns, so each of the two runs for a stretch, twice."""
    from brax.training.agents.ppo import networks, train

    # Brax still calls this, which JAX has removed.
    jax.device_put_replicated = lambda x, on: jax.pmap(lambda _: x)(jnp.zeros(len(on)))

    config = config_of("brax").replace(minibatch_size=256, state_dependent_std=True)
    config = config.resolve(("numbers", "continuous"), "cpu")
    size, layers = 16 * config.rollout_size, (64, 64)

    def speed(run: Callable[[Callable[..., None]], Any]) -> float:
        clock: list[float] = []
        run(lambda *_: clock.append(time.perf_counter()))
        return size / statistics.median(b - a for a, b in itertools.pairwise(clock[-turns - 1 :]))

    def theirs(tick: Callable[..., None]) -> None:
        train.train(
            raw_envs.make(config.env, config.env_kwargs).env,
            num_timesteps=size * (turns + 1),
            num_evals=turns + 2,
            run_evals=False,
            policy_params_fn=tick,
            episode_length=1000,
            num_envs=config.num_envs,
            unroll_length=config.rollout_length,
            batch_size=config.minibatch_size // config.rollout_length,
            num_minibatches=config.num_minibatches,
            num_updates_per_batch=config.num_epochs,
            normalize_observations=True,
            discounting=config.gamma,
            learning_rate=1e-3,
            max_grad_norm=config.max_grad_norm,
            network_factory=functools.partial(
                networks.make_ppo_networks,
                policy_hidden_layer_sizes=layers,
                value_hidden_layer_sizes=layers,
                activation=jnp.tanh,
            ),
        )

    def mine(tick: Callable[..., None]) -> None:
        for _ in range(turns + 1):
            tick(work())

    work = ours.train(config.replace(lr=1e-3), size, scored=False).work
    pairs = [(speed(mine), speed(theirs)) for _ in range(2)]
    return "; ".join(f"{a / b:.2f}x: jaxrl {a:,.0f} steps/s, Brax {b:,.0f}" for a, b in pairs)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("suites", nargs="+", choices=[*SUITES, "brax.training"])
    parser.add_argument("--repeats", type=int, default=9)
    args = parser.parse_args()
    for suite in args.suites:
        if suite == "brax.training":
            print(f"{suite}: {beside_brax_training(args.repeats)}", flush=True)
            continue
        row = {x: functools.partial(collector, suite, x == "scan") for x in ("jaxrl", "scan")}
        print(f"{suite}: {contest.report(contest.contest(row, args.repeats))[0]}", flush=True)


if __name__ == "__main__":
    main()
