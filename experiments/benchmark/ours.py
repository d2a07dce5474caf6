"""jaxrl as a contender."""

import statistics
from typing import Any

import jax

import jaxrl
from benchmark.contest import Contender
from jaxrl.config import Config
from jaxrl.runs.evaluation import Evaluator
from jaxrl.runs.placing import place


def train(config: Config, steps: int, seeds: int = 1, scored: bool = True) -> Contender:
    """Each turn takes `steps` steps of every seed; several seeds run under `vmap`."""
    training = jaxrl.make_train(config.replace(total_steps=10**9, log_every=steps))
    size = training.updates_per_chunk * training.config.rollout_size
    init, step, key = training.init, training.step, jax.random.key(0)
    if seeds > 1:
        init, step = jax.vmap(init), jax.jit(jax.vmap(step), donate_argnums=0)
        key = jax.random.split(key, seeds)
    state = init(key)

    def work() -> int:
        nonlocal state
        state, _ = jax.block_until_ready(step(state))
        return size * seeds

    episodes = 8 if training.source.spec.atari else 128
    evaluator = Evaluator(training.agent, training.source, episodes, config.agent != "dqn")

    def score_of(one: Any) -> float:
        with training.placement.as_default():
            return evaluator(training.policy(one).learner, jax.random.key(0)).mean_return

    def score() -> float:
        if seeds == 1:
            return score_of(state)
        picked = (jax.tree.map(lambda x, i=i: x[i], state) for i in range(min(seeds, 4)))
        return statistics.fmean(map(score_of, picked))

    return Contender(work, score if scored else None)


def placed(config: Config, steps: int) -> Contender:
    return train(place(config, None)[0], steps)
