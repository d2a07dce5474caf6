"""Deep Q-learning (Mnih et al., 2015), with the parts of Rainbow (Hessel et al., 2018)."""

import copy
import dataclasses
from collections.abc import Sequence
from fractions import Fraction
from typing import Any, NamedTuple, Self

import jax
import jax.numpy as jnp
import optax

from jaxrl import keys
from jaxrl.agents import own_loss
from jaxrl.agents.base import Agent, Hyper, Metrics, Report
from jaxrl.agents.normalize import RunningStats, summarize
from jaxrl.agents.optimizer import descend, gradient, make_optimizer
from jaxrl.agents.q_losses import categorical_loss, td_loss
from jaxrl.axis import Axis
from jaxrl.config import DQNConfig
from jaxrl.errors import ConfigError
from jaxrl.networks.distributions import masked, pick
from jaxrl.networks.encoding import encode
from jaxrl.networks.q_network import make_q_network
from jaxrl.replay import Batch, Buffer, Replay
from jaxrl.replay.storage import HostFrames, Places
from jaxrl.replay.trajectory import Trajectory
from jaxrl.spaces import EnvSpec


class Learner(NamedTuple):
    params: Any
    opt_state: Any
    target: Any
    key: jax.Array
    warm_up: jax.Array  # steps left before learning starts
    credit: jax.Array  # towards gradient steps, in 1 / `DQN.pace.denominator` of one
    since_sync: jax.Array  # steps since the target was due
    metrics: Metrics  # of the last gradient step; before the first, all are 0, "learning" too
    obs_stats: RunningStats | None
    reward_stats: RunningStats | None  # of the rewards that are not zero

    def for_acting(self) -> "Learner":
        blank: Any = dict.fromkeys(self._fields)
        kept = {name: getattr(self, name) for name in ("params", "obs_stats", "reward_stats")}
        return Learner(**blank | kept)

    @property
    def reward_unit(self) -> jax.Array | float:
        """It settles early, unlike the deviation of returns, so Q keeps its meaning."""
        return 1.0 if self.reward_stats is None else self.reward_stats.root_mean_square


class Values(NamedTuple):
    q: jax.Array  # (batch, actions); a masked action's is lower than any other
    out: jax.Array  # the head's output: (batch, actions, atoms)
    features: jax.Array


class DQN(Agent):
    """Its memory is the replay buffer: `update` fills it, and `rehearse` learns from it."""

    config: DQNConfig
    off_policy = True

    def __init__(self, config: DQNConfig, spec: EnvSpec, platform: str) -> None:
        super().__init__(config, spec, platform)
        self.network = make_q_network(config, self.torso, spec)
        self.replay = Replay(
            slots=-(-config.replay_capacity // config.num_envs),
            obs_shape=spec.observation.shape,
            dtype=spec.observation.dtype,
            frame_stack=spec.frame_stack,
            n_step=config.n_step,
            prioritized=config.prioritized,
        )
        least = config.num_envs * (2 * config.rollout_length + spec.frame_stack + config.n_step)
        if config.replay_capacity < least:
            raise ConfigError(
                f"replay_capacity={config.replay_capacity} is too small for {config.num_envs} "
                f"environments; the least is {least}"
            )
        # Gradient steps per rollout, as a fraction, so that the ratio holds exactly.
        ratio = Fraction(config.replay_ratio).limit_denominator(1000)
        self.pace = ratio * config.rollout_size / config.batch_size

    def describe(self) -> list[str]:
        held, wanted = self.replay.slots * self.config.num_envs, self.config.replay_capacity
        rounded = f" (rounded up from {wanted:,})" if held != wanted else ""
        return [
            f"{float(self.pace):.3g} gradient steps of {self.config.batch_size:,} for each",
            f"replay of {held:,} in {self.replay_bytes() / 1e9:.2g} GB{rounded}",
        ]

    def replay_bytes(self) -> int:
        buffer = jax.eval_shape(lambda: self.replay.init(self.config.num_envs))
        return sum(leaf.size * leaf.dtype.itemsize for leaf in jax.tree.leaves(buffer))

    def attached(self, axis: Axis) -> Self:
        if self.config.replay_storage == "device":
            return self
        shape = (self.config.num_envs, self.replay.slots, self.replay.frame_size)
        agent = copy.copy(self)
        storage = HostFrames(shape, self.replay.dtype, axis)
        agent.replay = dataclasses.replace(self.replay, storage=storage)
        agent.host_frames = storage.array
        return agent

    def init(self, key: jax.Array, hyper: Hyper, num_envs: int) -> tuple[Learner, Buffer]:
        params_key, stream_key = jax.random.split(key)
        obs = self.blank_obs()
        params = self.network.init(params_key, encode(self.spec, obs))
        learner = Learner(
            params=params,
            opt_state=None,
            target=None,
            key=keys.stream(stream_key),
            warm_up=jnp.int32(self.config.learning_starts),
            credit=jnp.int32(0),
            since_sync=jnp.int32(0),
            metrics={},
            obs_stats=self.initial_obs_stats(),
            reward_stats=RunningStats.create() if self.config.normalize_rewards else None,
        )
        names = ["learning", "loss", "q"]
        if self.config.loss is not None:
            x, index = jnp.zeros(1, jnp.float32), jnp.zeros(1, jnp.int32)
            blank = Batch(obs, index, x, x, obs, x, Places(index, index))
            inputs = self._loss_inputs(learner, hyper, blank, self.predict(learner, obs), x)
            params = own_loss.with_params(self.config.loss, params, params_key, inputs)
            names += own_loss.apply(self.config.loss, params, inputs)[1]
        learner = learner._replace(
            params=params,
            opt_state=make_optimizer(self.config.optimizer, hyper, params).init(params),
            target=params,
            metrics={name: jnp.float32(0) for name in names},
        )
        return learner, self.replay.init(num_envs)

    def begin(self, memory: Buffer, obs: jax.Array) -> Buffer:
        return self.replay.begin(memory, obs)

    @property
    def atoms(self) -> jax.Array:
        config = self.config
        return jnp.linspace(config.v_min, config.v_max, config.num_atoms, dtype=jnp.float32)

    def predict(self, learner: Learner, obs: jax.Array, noise: Any = None) -> Values:
        out, features = self.network.apply(learner.params, self.encode(learner, obs), noise)
        q = (
            out[..., 0]
            if self.config.num_atoms == 1
            else (jax.nn.softmax(out) * self.atoms[None, None]).sum(-1)
        )
        return Values(masked(q, self.spec.allowed(obs)), out, features)

    def noise(self, key: jax.Array, steps: int) -> Any:
        uniform = jax.random.uniform(key, (steps, 2), jnp.float32)
        weights = jax.random.split(jax.random.fold_in(key, 2**30), steps)
        return uniform, weights if self.config.noisy else None

    def act(self, learner: Learner, hyper: Hyper, obs: jax.Array, carry: Any, noise: Any) -> Any:
        uniform, weights = noise
        q = self.predict(learner, obs, weights).q
        random = _any_action(uniform[:, 1], q.shape[1], self.spec.allowed(obs))
        return jnp.where(uniform[:, 0] < hyper["epsilon"], random, _best(q)), None, None

    def choose(self, learner: Learner, obs: jax.Array, carry: Any, noise: Any) -> tuple[Any, Any]:
        if noise is None:
            return _best(self.predict(learner, obs).q), None
        epsilon = self.config.epsilon
        final = epsilon[-1][1] if isinstance(epsilon, tuple) else epsilon
        return self.act(learner, {"epsilon": final}, obs, None, noise)[:2]

    def value(self, learner: Learner, obs: jax.Array, carry: Any) -> jax.Array:
        return self.predict(learner, obs).q.max(-1) * learner.reward_unit

    def update(
        self,
        learner: Learner,
        memory: Buffer,
        hyper: Hyper,
        trajectory: Trajectory,
        axis: Axis,
        offset: Any = 0,
    ) -> tuple[Learner, Buffer, Metrics]:
        reward = self.training_reward(trajectory)
        steps = trajectory._replace(reward=reward).steps()
        # Replay keeps what the environment gave, and each batch is normalized when it is used.
        if learner.obs_stats is not None:
            seen = self.summarize_obs(learner, trajectory, axis)
            learner = learner._replace(obs_stats=learner.obs_stats.merge(seen))
        if learner.reward_stats is not None:
            seen = summarize(reward, reward != 0, axis)
            learner = learner._replace(reward_stats=learner.reward_stats.merge(seen))
        warm_up = jnp.maximum(learner.warm_up - self.config.rollout_size, 0)
        learner = learner._replace(
            warm_up=warm_up, credit=learner.credit + jnp.where(warm_up > 0, 0, self.pace.numerator)
        )
        return learner, self.replay.add(memory, *steps, offset), {"epsilon": hyper["epsilon"]}

    def for_actor(self, hyper: Hyper, rank: jax.Array) -> Hyper:
        """Each actor explores at a rate of its own, as in Ape-X (Horgan et al., 2018)."""
        return hyper | {"epsilon": hyper["epsilon"] ** (1 + self.config.epsilon_spread * rank)}

    def report(self, learner: Learner, memory: Any, hyper: Hyper, trajectory: Trajectory) -> Any:
        return None, Report(None, trajectory)

    def receive(
        self, learner: Learner, memory: Buffer, hyper: Hyper, reports: Sequence[Report], axis: Axis
    ) -> tuple[Learner, Buffer, Metrics]:
        ((_, trajectory, actor, _),) = reports
        offset = actor * trajectory.reward.shape[1]
        learner, memory, stored = self.update(learner, memory, hyper, trajectory, axis, offset)
        learner, memory, rehearsed = self.rehearse(learner, memory, hyper, axis)
        return learner, memory, stored | rehearsed

    def rehearse(
        self, learner: Learner, memory: Buffer, hyper: Hyper, axis: Axis
    ) -> tuple[Learner, Buffer, Metrics]:
        """Take the gradient steps that are due, on batches that are all drawn first."""
        due, credit = jnp.divmod(learner.credit, self.pace.denominator)
        most = -(-self.pace.numerator // self.pace.denominator)
        key, fresh = keys.advance(learner.key, most + 1)
        shape = (most, self.config.batch_size // axis.size)
        beta = hyper["priority_beta"]
        drawn = self.replay.draw(memory, fresh[most], shape, hyper["gamma"], beta, axis)
        drawn = drawn._replace(reward=drawn.reward / learner.reward_unit)

        def step(index: jax.Array, carry: Any) -> Any:
            learner, priorities = carry
            batch, upcoming = (
                jax.tree.map(lambda x, i=i: x[i], drawn)
                for i in (index, jnp.minimum(index + 1, due - 1))
            )
            batch = self.replay.load(memory, batch, upcoming)
            grads, (metrics, priority) = self.gradient(learner, hyper, batch, fresh[index], axis)
            learner = descend(self.config.optimizer, hyper, learner, grads)
            if (mix := hyper["target_mix"]) is not None:
                target = optax.incremental_update(learner.params, learner.target, mix)
                learner = learner._replace(target=target)
            metrics = axis.mean(metrics) | {"learning": jnp.float32(1)}
            return learner._replace(metrics=metrics), priorities.at[index].set(priority)

        start = learner._replace(key=key, credit=credit), jnp.full(shape, -1, jnp.float32)
        if self.pace.denominator == 1:  # then all are due, or during the warm-up none
            learner, priorities = self.loops.masked(most, due, step, start)
        else:
            learner, priorities = self.loops.in_blocks(most - 1, due, step, start)
        if self.config.prioritized:
            alpha = hyper["priority_alpha"]
            memory = self.replay.update_priorities(memory, drawn.place, priorities, alpha, axis)
        return self._sync(learner, hyper), memory, learner.metrics

    def averaged(self, means: Metrics) -> tuple[Metrics, Metrics]:
        means = dict(means)
        share = means.pop("learning")
        own = means.keys() - {"epsilon", "lr"}
        means |= {name: means[name] / jnp.where(share > 0, share, 1) for name in own}
        return means, dict.fromkeys(own, share > 0)

    def practise(
        self, learner: Learner, memory: Buffer, hyper: Hyper, trajectory: Trajectory, axis: Axis
    ) -> Learner:
        credit = learner.credit % self.pace.denominator + self.pace.numerator
        return self.rehearse(learner._replace(credit=credit), memory, hyper, axis)[0]

    def gradient(
        self, learner: Learner, hyper: Hyper, batch: Batch, key: jax.Array, axis: Axis
    ) -> tuple[Any, tuple[Metrics, jax.Array]]:
        """The gradient over all replicas' samples; this replica's metrics and new priorities."""
        online, chooser, judge = jax.random.split(key, (3, 1)) if self.config.noisy else [None] * 3
        target = learner._replace(params=learner.target)
        next_q, next_out, _ = self.predict(target, batch.next_obs, judge)
        if self.config.double:
            next_q = self.predict(learner, batch.next_obs, chooser).q
        next_out = _of_action(next_out, _best(next_q))

        def mean_loss(params: Any) -> tuple[jax.Array, Any]:
            now = self.predict(learner._replace(params=params), batch.obs, online)
            out, returns = _of_action(now.out, batch.action), (batch.reward, batch.discount)
            if self.config.num_atoms == 1:
                loss, priority = td_loss(out[:, 0], next_out[:, 0], *returns, hyper["huber_delta"])
            else:
                loss, priority = categorical_loss(out, next_out, *returns, self.atoms)
            metrics = {"q": jnp.where(batch.weight > 0, pick(now.q, batch.action), 0)}
            if self.config.loss is not None:
                inputs = self._loss_inputs(learner, hyper, batch, now, loss)
                loss, extra = own_loss.apply(self.config.loss, params, inputs)
                metrics |= extra
            means = jax.tree.map(jnp.mean, metrics | {"loss": batch.weight * loss})
            return means["loss"], (means, priority)

        return gradient(mean_loss, learner.params, axis)

    def _loss_inputs(
        self, learner: Learner, hyper: Hyper, batch: Batch, now: Values, loss: jax.Array
    ) -> own_loss.LossInputs:
        obs, next_obs = (self.encode(learner, x) for x in (batch.obs, batch.next_obs))
        step = obs, batch.action, batch.reward, next_obs
        return own_loss.LossInputs(loss, now.features, *step, hyper, batch, q=now.q)

    def _sync(self, learner: Learner, hyper: Hyper) -> Learner:
        if hyper["target_mix"] is not None or self.config.target_period is None:
            return learner
        # Carrying the remainder keeps the period exact for any number of environments.
        due, since = jnp.divmod(
            learner.since_sync + self.config.rollout_size, self.config.target_period
        )
        target = self.loops.masked(1, due, lambda _, old: learner.params, learner.target)
        return learner._replace(target=target, since_sync=since)


def _best(q: jax.Array) -> jax.Array:
    return jnp.argmax(q, -1).astype(jnp.int32)


def _any_action(uniform: jax.Array, actions: int, allowed: jax.Array | None) -> jax.Array:
    count = actions if allowed is None else allowed.sum(-1, dtype=jnp.int32)
    rank = jnp.minimum((uniform * count).astype(jnp.int32), count - 1)
    return rank if allowed is None else _best(allowed.cumsum(-1) > rank[:, None])


def _of_action(out: jax.Array, action: jax.Array) -> jax.Array:
    return pick(out.swapaxes(1, 2), action[:, None])
