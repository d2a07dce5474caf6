"""Parallelized Q-learning (Gallici et al., 2024): Q(lambda) on fresh rollouts.

Layer normalization keeps it stable without a target network, and many environments take the place
of replay.
"""

import functools
from typing import NamedTuple

import jax
import jax.numpy as jnp
import optax

from jaxrl import keys
from jaxrl.agents import normalize, samples
from jaxrl.agents.agent import Agent
from jaxrl.agents.gradients import Extension, Network, apply_gradients
from jaxrl.agents.minibatches import scan_minibatches
from jaxrl.agents.normalize import RunningStats
from jaxrl.agents.optimizer import make_optimizer
from jaxrl.agents.own_loss import own_loss_of
from jaxrl.agents.rollout_stats import with_normalizers
from jaxrl.axis import ALONE, Axis
from jaxrl.config import PQNConfig
from jaxrl.losses import Samples, q_lambda
from jaxrl.networks import (
    EpsilonGreedy,
    OwnQNetwork,
    QHead,
    QNetwork,
    encode,
    make_core,
    make_torso,
    masked,
    pick,
)
from jaxrl.replay.trajectory import Trajectory
from jaxrl.spaces import Discrete, EnvSpec
from jaxrl.types import Carry, HParams, LearnerState, Metrics, Noise, Params, Tree


def q_lambda_samples(
    network: Network, params: Params, trajectory: Trajectory, hparams: HParams
) -> Samples:
    """A rollout as a batch for `pqn_update`, whose `target` is the lambda-return.

    It bootstraps from the final observation at a time limit, and marks reset steps as not valid.

    Args:
        network: As in `pqn_update`.
        params: Those that the rollout was collected with.
        trajectory: Its `extras` are the best action's value at each step. If they are None, the
            values are computed here.
        hparams: Has `gamma` and `trace_lambda`.
    """
    t, predict, values = trajectory, functools.partial(_predict, network), trajectory.extras
    if values is None:
        now = predict(params, samples.flatten(t, t.obs), *samples.recurrent_inputs(t))
        values = samples.unflatten(t, now.best)
    next_q = samples.next_values(predict, params, t, values)
    reward, terminated = t.outcome(values)
    decay = hparams["gamma"], hparams["trace_lambda"]
    target = q_lambda(reward, next_q, terminated, t.truncated, *decay)
    return samples.as_samples(t, None, values, target - values, target)


def pqn_update(
    network: Network,
    optimizer: optax.GradientTransformation,
    learner: LearnerState,
    batch: Samples,
    key: jax.Array,
    axis: Axis = ALONE,
    *,
    num_epochs: int = 2,
    num_minibatches: int = 4,
    extension: Extension | None = None,
) -> tuple[LearnerState, Metrics]:
    """Epochs of gradient steps on half the squared error of Q, over shuffled minibatches.

    `network` maps `(params, obs)` to values of shape (batch, actions). A recurrent one maps
    `(params, obs, carry, ends)` to those and the next carry. `batch` needs `obs`, `action` and
    `target`, as from `q_lambda_samples`. The rest is as in `ppo_update`.
    """
    predict = functools.partial(_predict, network)

    def loss(q: jax.Array, best: jax.Array, minibatch: Samples, _: HParams) -> Tree:
        taken = pick(q, minibatch.action)
        return 0.5 * (taken - minibatch.target) ** 2, {"q": taken}

    def step(learner: LearnerState, minibatch: Samples) -> tuple[LearnerState, Metrics]:
        grads, metrics = samples.loss_gradient(
            loss, predict, learner.params, minibatch, {}, axis, extension
        )
        return apply_gradients(optimizer, learner, grads), metrics

    learner, history = scan_minibatches(
        step, learner, batch, key, num_epochs, num_minibatches, axis
    )
    return learner, jax.tree.map(jnp.mean, history)


class _Prediction(NamedTuple):
    """In the order of an actor-critic's, so that both go through a rollout in the same way."""

    q: jax.Array
    best: jax.Array
    carry: Carry
    features: jax.Array | None = None


def _predict(
    network: Network, params: Params, obs: Tree, carry: Carry = None, ends: jax.Array | None = None
) -> _Prediction:
    out = samples.predict(network, params, obs, carry, ends)
    if isinstance(out, _Prediction):
        return out
    q, carry = (out, None) if carry is None else out
    return _Prediction(q, q.max(-1), carry)


class PQNLearner(NamedTuple):
    params: Params
    opt_state: optax.OptState
    key: Tree
    obs_stats: RunningStats | None
    return_stats: RunningStats | None
    extra: Tree = None  # for the state of an agent that wraps this one


def make_pqn(config: PQNConfig, spec: EnvSpec) -> Agent:
    assert isinstance(spec.action, Discrete)
    torso = make_torso(config, spec, layer_norm=True)
    model: QNetwork | OwnQNetwork = OwnQNetwork(torso, spec.action.n)
    if not config.own_heads:
        model = QNetwork(torso, QHead(spec.action.n), make_core(config, spec, torso))

    def network(
        stats: RunningStats | None,
        params: Params,
        obs: jax.Array,
        carry: Carry = None,
        ends: jax.Array | None = None,
    ) -> _Prediction:
        x = normalize.standardized(spec, stats, obs)
        out, features, carry = model.apply(params, x, None, carry, ends)
        allowed = spec.allowed(obs)
        if allowed is not None:  # an episode's last mask may be empty, and still needs a value
            allowed |= ~allowed.any(-1, keepdims=True)
        q = masked(out[..., 0], allowed)
        return _Prediction(q, q.max(-1), carry, features)

    def init(key: jax.Array, hparams: HParams, num_envs: int) -> tuple[PQNLearner, jax.Array]:
        (params_key, stream_key), obs = jax.random.split(key), spec.blank_obs()
        params = model.init(params_key, encode(spec, obs))
        stats = normalize.initial_obs_stats(spec) if config.normalize_obs else None
        if own_loss := own_loss_of(config, spec, stats, hparams):
            now = network(stats, params, obs, model.initial_carry(1))
            params = own_loss.init(params_key, params, now, samples.blank_samples(spec))
        learner = PQNLearner(
            params=params,
            opt_state=make_optimizer(config, hparams, params).init(params),
            key=keys.stream(stream_key),
            obs_stats=stats,
            return_stats=RunningStats.create() if config.normalize_rewards else None,
        )
        return learner, jnp.zeros(num_envs, jnp.float32)

    def act(
        learner: PQNLearner, hparams: HParams, obs: jax.Array, carry: Carry, noise: Noise
    ) -> tuple[jax.Array, Carry, jax.Array]:
        q, best, carry, _ = network(learner.obs_stats, learner.params, obs, carry)
        policy = EpsilonGreedy(q, hparams["epsilon"], spec.allowed(obs))
        return policy.mode() if noise is None else policy.sample(noise), carry, best

    def learn(
        learner: PQNLearner, hparams: HParams, trajectory: Trajectory, axis: Axis
    ) -> tuple[PQNLearner, Metrics]:
        q_network = functools.partial(network, learner.obs_stats)
        words, fresh = keys.advance(learner.key)
        return pqn_update(
            q_network,
            make_optimizer(config, hparams, learner.params),
            learner._replace(key=words),
            q_lambda_samples(q_network, learner.params, trajectory, hparams),
            fresh[0],
            axis,
            num_epochs=config.num_epochs,
            num_minibatches=config.num_minibatches,
            extension=own_loss_of(config, spec, learner.obs_stats, hparams),
        )

    def value(learner: PQNLearner, obs: jax.Array, carry: Carry) -> jax.Array:
        best = network(learner.obs_stats, learner.params, obs, carry).best
        return best if learner.return_stats is None else best * learner.return_stats.std

    return Agent(
        init,
        act,
        with_normalizers(spec, learn),
        value=value,
        noise=lambda key, steps: jax.random.uniform(key, (steps, 2), jnp.float32),
        initial_carry=model.initial_carry,
        reset=lambda returns, obs: jnp.zeros_like(returns),
        for_acting=lambda learner: learner._replace(opt_state=None, key=None),
    )
