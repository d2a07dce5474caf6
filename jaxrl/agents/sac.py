"""Soft actor-critic, with a learned temperature (Haarnoja et al., 2018, arXiv:1812.05905)."""

import functools
from typing import NamedTuple

import jax
import jax.numpy as jnp
import optax

from jaxrl.agents import normalize
from jaxrl.agents.agent import Agent, ReplayUpdate
from jaxrl.agents.gradients import Extension, Network, apply_gradients, extended, forward
from jaxrl.agents.normalize import RunningStats
from jaxrl.agents.off_policy import OffPolicy, OffPolicyLearner
from jaxrl.agents.optimizer import make_optimizer
from jaxrl.agents.own_loss import own_loss_of
from jaxrl.axis import ALONE, Axis
from jaxrl.config import SACConfig
from jaxrl.losses import td_loss
from jaxrl.networks import Critics, SquashedGaussian, SquashedHead, encode, make_torso
from jaxrl.networks.torsos import activation_named, features_of, init_module, make_encoder
from jaxrl.replay import Batch, Buffer
from jaxrl.spaces import Box, EnvSpec
from jaxrl.types import Carry, HParams, LearnerState, Metrics, Noise, Params, Tree

_METRICS = ("loss", "critic_loss", "actor_loss", "q", "entropy", "alpha")


def sac_update(
    actor: Network,
    critic: Network,
    optimizer: optax.GradientTransformation,
    learner: LearnerState,
    batch: Batch,
    hparams: HParams,
    key: jax.Array,
    axis: Axis = ALONE,
    *,
    extension: Extension | None = None,
) -> tuple[LearnerState, Metrics, jax.Array]:
    """One gradient step on the critics, the actor and the temperature (algorithm 1).

    All three gradients are taken at the same parameters, so that devices meet only once.

    Args:
        actor: Maps `(params, obs)` to a `SquashedGaussian`. A Flax module will do.
        critic: Maps `(params, obs, action)` to values of shape (batch, critics).
        optimizer: An optax optimizer, for all of the parameters.
        learner: A `Learner`, or a NamedTuple with its fields. `params` is a dict of "actor",
            "critic" and the number "log_alpha", and `target` is like `params["critic"]`.
        batch: This device's transitions, such as those from `Replay.sample`.
        hparams: Has `target_mix`. The entropy's weight is `temperature * exp(log_alpha)`, where
            `temperature` is 1 unless given. It is learned if there is a `target_entropy`, which is
            for one action dimension. With a `huber_delta`, the critics have the Huber loss.
        key: For the actions that are drawn.
        axis: The replicas over which the gradient is averaged.
        extension: As in `a2c_update`, for the critics' loss and parameters.

    Returns:
        The new learner, this device's metrics, and each sample's new replay priority.
    """
    params, keys = learner.params, jax.random.split(jax.random.fold_in(key, axis.index))
    alpha = hparams.get("temperature", 1.0) * jnp.exp(params["log_alpha"])
    weight = jnp.ones(len(batch.action)) if batch.weight is None else batch.weight
    shares = axis.shares(weight > 0) * axis.size  # a draw that found no transition does not count

    def predict(params: Params, obs: Tree, action: jax.Array) -> _Values:
        out = forward(critic, params, obs, action)
        return out if isinstance(out, _Values) else _Values(out)

    # Equations 3 and 5: the soft value of the next observation is the critics' target.
    action, log_prob = forward(actor, params["actor"], batch.next_obs).sample_and_log_prob(keys[0])
    next_value = predict(learner.target, batch.next_obs, action).q.min(-1) - alpha * log_prob

    def critic_loss(own: Params) -> tuple[jax.Array, tuple[Metrics, jax.Array]]:
        now = predict(own, batch.obs, batch.action)
        terms = next_value, batch.reward, batch.discount, hparams.get("huber_delta")
        each = jax.vmap(lambda q: td_loss(q, *terms, stop_target_gradients=False), 1)(now.q)
        loss, metrics = extended(extension, own, now, batch, each[0].sum(0), {}, _METRICS)
        means = jax.tree.map(lambda x: (shares * x).sum(), metrics | {"q": now.q.min(-1)})
        means["critic_loss"] = (weight * loss).mean()
        return means["critic_loss"], (means, each[1].mean(0))

    def actor_loss(own: Params) -> tuple[jax.Array, jax.Array]:
        """Equation 9."""
        action, log_prob = forward(actor, own, batch.obs).sample_and_log_prob(keys[1])
        q = predict(params["critic"], batch.obs, action).q.min(-1)
        return (shares * (alpha * log_prob - q)).sum(), -(shares * log_prob).sum()

    grads = {}
    grads["critic"], (metrics, priority) = jax.grad(critic_loss, has_aux=True)(params["critic"])
    (loss, entropy), grads["actor"] = jax.value_and_grad(actor_loss, has_aux=True)(params["actor"])
    # Equation 18, with the step taken in the logarithm, which keeps the temperature positive.
    wanted = hparams.get("target_entropy")
    excess = 0 if wanted is None else entropy - wanted * batch.action.shape[-1] * shares.sum()
    grads["log_alpha"] = jnp.zeros_like(params["log_alpha"]) + excess

    learner = apply_gradients(optimizer, learner, axis.mean(grads))
    mix = hparams["target_mix"]
    target = optax.incremental_update(learner.params["critic"], learner.target, mix)
    metrics |= {"actor_loss": loss, "entropy": entropy, "alpha": alpha}
    metrics["loss"] = metrics["critic_loss"] + loss
    return learner._replace(target=target), metrics, priority


class _Values(NamedTuple):
    q: jax.Array  # (batch, critics)
    features: jax.Array | None = None  # the first critic's last hidden layer


def _with_rates(
    optimizer: optax.GradientTransformation, hparams: HParams
) -> optax.GradientTransformation:
    """The same optimizer and state, with the actor's and the temperature's steps scaled."""
    scales = {"actor": hparams["actor_lr_scale"], "log_alpha": hparams["temperature_lr_scale"]}

    def update(grads: Params, state: optax.OptState, params: Params = None) -> Tree:
        steps: Params
        steps, state = optimizer.update(grads, state, params)
        return steps | {part: optax.tree.scale(x, steps[part]) for part, x in scales.items()}, state

    return optax.GradientTransformation(optimizer.init, update)


def make_sac(config: SACConfig, spec: EnvSpec) -> Agent:
    assert isinstance(spec.action, Box)
    size, normed = spec.action.size, config.layer_norm
    torso, head = make_torso(config, spec, layer_norm=normed), SquashedHead(size)
    encoder = make_encoder(config, spec, layer_norm=normed, critic=True)
    activation = activation_named(config.activation or "relu")
    critics = Critics(config.critic_layers, activation, jnp.dtype(config.precision), normed)

    def actor(stats: RunningStats | None, params: Params, obs: jax.Array) -> SquashedGaussian:
        features = features_of(torso, params["torso"], normalize.standardized(spec, stats, obs))
        return forward(head, params["head"], features)

    def critic(stats: RunningStats | None, params: Params, obs: jax.Array, action: Tree) -> _Values:
        x = normalize.standardized(spec, stats, obs, critic=True)
        x = features_of(encoder, params["encoder"], x)
        q, hidden = forward(critics, params["heads"], x, action)
        return _Values(q, hidden[:, 0].astype(jnp.float32))

    def init(key: jax.Array, hparams: HParams, num_envs: int) -> tuple[OffPolicyLearner, Buffer]:
        keys, blank, names = jax.random.split(key, 6), off_policy.blank_batch(), [*_METRICS]
        x, stats = encode(spec, blank.obs), off_policy.initial_obs_stats()
        policy = {"torso": init_module(torso, keys[0], x)}
        policy["head"] = head.init(keys[1], features_of(torso, policy["torso"], x))
        x = encode(spec, blank.obs, critic=True)
        q = {"encoder": init_module(encoder, keys[2], x)}
        q["heads"] = critics.init(keys[3], features_of(encoder, q["encoder"], x), blank.action)
        if own_loss := own_loss_of(config, spec, stats, hparams):
            now = critic(stats, q, blank.obs, blank.action)
            q = own_loss.init(keys[4], q, now, blank)
            names += extended(own_loss, q, now, blank, blank.reward, {}, _METRICS)[1]
        params = {"actor": policy, "critic": q, "log_alpha": jnp.float32(0)}
        learner = off_policy.learner(keys[5], hparams, params, q, names)
        return learner, off_policy.replay.init(num_envs)

    def act(
        learner: OffPolicyLearner, hparams: HParams, obs: jax.Array, carry: Carry, noise: Noise
    ) -> tuple[jax.Array, None, None]:
        policy = actor(learner.obs_stats, learner.params["actor"], obs)
        return policy.mode() if noise is None else policy.sample(noise), None, None

    def step(
        learner: OffPolicyLearner, batch: Batch, hparams: HParams, key: jax.Array, axis: Axis
    ) -> tuple[OffPolicyLearner, Metrics, jax.Array]:
        stats = learner.obs_stats
        return sac_update(
            functools.partial(actor, stats),
            functools.partial(critic, stats),
            _with_rates(make_optimizer(config, hparams, learner.params), hparams),
            learner,
            batch,
            hparams,
            key,
            axis,
            extension=own_loss_of(config, spec, stats, hparams),
        )

    def value(learner: OffPolicyLearner, obs: jax.Array, carry: Carry) -> jax.Array:
        """Of the best action. It includes the entropy bonus of the later steps."""
        best = actor(learner.obs_stats, learner.params["actor"], obs).mode()
        q = critic(learner.obs_stats, learner.params["critic"], obs, best).q
        return q.min(-1) * learner.reward_unit

    off_policy = OffPolicy(config, spec, step)
    return Agent(
        init,
        act,
        ReplayUpdate(off_policy.store, off_policy.learn),
        value=value,
        noise=lambda key, steps: jax.random.normal(key, (steps, size), jnp.float32),
        reset=off_policy.replay.begin,
        for_acting=OffPolicy.for_acting,
    )
