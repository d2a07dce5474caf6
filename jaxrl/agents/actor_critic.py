"""What the actor-critics share: acting, normalization, and turning a rollout into samples."""

from abc import abstractmethod
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import lax

from jaxrl import keys
from jaxrl.agents import own_loss
from jaxrl.agents.base import Agent, Hyper, Metrics, weighted_sums
from jaxrl.agents.normalize import LIMIT, RunningStats, Summary, summarize
from jaxrl.agents.optimizer import descend, gradient, make_optimizer
from jaxrl.agents.returns import accumulate, gae
from jaxrl.axis import Axis
from jaxrl.config import ActorCriticConfig
from jaxrl.networks.actor_critic import ActorCriticNetwork, PolicyHead, Prediction
from jaxrl.networks.distributions import Distribution
from jaxrl.networks.encoding import encode
from jaxrl.networks.recurrent import Core
from jaxrl.replay.trajectory import Trajectory
from jaxrl.spaces import EnvSpec


class Summaries(NamedTuple):
    """What one rollout adds to the normalizers."""

    obs: Summary | None
    returns: Summary | None


def _with_returns(stats: RunningStats, seen: Summary | None) -> RunningStats:
    """Where returns hardly vary around their mean, their deviation alone would be so small a unit
    that every reward is clipped to the same value.
    """
    stats = stats.merge(seen)
    return stats._replace(var=jnp.maximum(stats.var, (2 * stats.mean / LIMIT) ** 2))


class Learner(NamedTuple):
    params: Any
    opt_state: Any
    key: Any
    obs_stats: RunningStats | None
    return_stats: RunningStats | None
    kl_scale: jax.Array | None  # what PPO's adaptation has multiplied `kl_coef` by

    def for_acting(self) -> "Learner":
        return self._replace(opt_state=None, key=None, kl_scale=None)

    def absorb(self, seen: Summaries) -> "Learner":
        """Update the normalizers: after learning, which has to see observations as acting did."""
        return self._replace(
            obs_stats=self.obs_stats and self.obs_stats.merge(seen.obs),
            return_stats=self.return_stats and _with_returns(self.return_stats, seen.returns),
        )


class Samples(NamedTuple):
    """A flat batch. `policy` and `value` are what the network gave during the rollout.

    For a recurrent network it holds whole rollouts of one environment after another.
    """

    obs: jax.Array
    action: jax.Array
    policy: Any
    value: jax.Array
    advantage: jax.Array
    target: jax.Array
    valid: jax.Array
    carry: jax.Array | None = None  # what the network remembered before `obs`
    ends: jax.Array | None = None  # it forgets after `obs`
    reward: Any = None  # only for a user's loss,
    next_obs: Any = None  # like this


Loss = Callable[[Distribution, jax.Array, Samples, Hyper], tuple[jax.Array, Metrics]]
"""(policy, value, samples, hyper) -> the loss and the metrics of each sample."""


class ActorCritic(Agent):
    """Its memory is each environment's discounted return so far, which scales the rewards."""

    config: ActorCriticConfig

    def __init__(self, config: ActorCriticConfig, spec: EnvSpec, platform: str) -> None:
        super().__init__(config, spec, platform)
        core = Core(config.recurrent, config.recurrent_size) if config.recurrent else None
        head = PolicyHead(spec.action, config.state_dependent_std)
        self.network = ActorCriticNetwork(self.torso, head, config.shared_network, core)

    def init(self, key: jax.Array, hyper: Hyper, num_envs: int) -> tuple[Learner, jax.Array]:
        params_key, stream_key = jax.random.split(key)
        obs = self.blank_obs()
        learner = Learner(
            params=self.network.init(params_key, encode(self.spec, obs)),
            opt_state=None,
            key=keys.stream(stream_key),
            obs_stats=self.initial_obs_stats(),
            return_stats=RunningStats.create() if self.config.normalize_rewards else None,
            kl_scale=jnp.float32(1) if "kl_coef" in hyper else None,
        )
        params = learner.params
        if self.config.loss is not None:
            now = self.predict(learner, obs, self.initial_carry(1))
            x, action = now.value, now.policy.mode()
            blank = Samples(obs, action, now.policy, x, x, x, x > 0, reward=x, next_obs=obs)
            inputs = self._loss_inputs(learner, hyper, blank, now, x)
            params = own_loss.with_params(self.config.loss, params, params_key, inputs)
        opt_state = make_optimizer(self.config.optimizer, hyper, params).init(params)
        memory = jnp.zeros(num_envs, jnp.float32)
        return learner._replace(params=params, opt_state=opt_state), memory

    def begin(self, memory: jax.Array, obs: jax.Array) -> jax.Array:
        return jnp.zeros_like(memory)

    def initial_carry(self, count: int) -> jax.Array | None:
        return self.network.initial_carry(count)

    def predict(
        self, learner: Learner, obs: jax.Array, carry: Any = None, ends: jax.Array | None = None
    ) -> Prediction:
        x, allowed = self.encode(learner, obs), self.spec.allowed(obs)
        return self.network.apply(learner.params, x, carry, ends, allowed)

    def noise(self, key: jax.Array, steps: int) -> jax.Array:
        return self.network.noise(key, (steps,))

    def act(self, learner: Learner, hyper: Hyper, obs: jax.Array, carry: Any, noise: Any) -> Any:
        policy, value, carry, _ = self.predict(learner, obs, carry)
        # A separate critic without memory is cheaper to run once, on the whole rollout.
        later = carry is None and not self.network.shared
        return policy.sample(noise), carry, (policy, None if later else value)

    def choose(self, learner: Learner, obs: jax.Array, carry: Any, noise: Any) -> tuple[Any, Any]:
        policy, _, carry, _ = self.predict(learner, obs, carry)
        return policy.mode() if noise is None else policy.sample(noise), carry

    def value(self, learner: Learner, obs: jax.Array, carry: Any) -> jax.Array:
        value = self.predict(learner, obs, carry).value
        return value if learner.return_stats is None else value * learner.return_stats.std

    def update(
        self, learner: Learner, memory: jax.Array, hyper: Hyper, trajectory: Trajectory, axis: Axis
    ) -> tuple[Learner, jax.Array, Metrics]:
        memory, trajectory, seen = self.prepare(learner, memory, hyper, trajectory, axis)
        samples = self.samples(learner, hyper, trajectory, axis)
        learner, metrics = self.learn(learner, hyper, samples, axis)
        return learner.absorb(seen), memory, metrics

    def prepare(
        self, learner: Learner, memory: jax.Array, hyper: Hyper, trajectory: Trajectory, axis: Axis
    ) -> tuple[jax.Array, Trajectory, Summaries]:
        """The next memory, the rollout with its training rewards, and its statistics."""
        reward, valid = self.training_reward(trajectory), trajectory.valid
        obs_seen, returns_seen = self.summarize_obs(learner, trajectory, axis), None
        if learner.return_stats is not None:
            decays = jnp.where(trajectory.done, 0, hyper["gamma"])
            returns = accumulate(reward.at[0].add(memory), jnp.roll(decays, 1, axis=0))
            memory, returns_seen = returns[-1] * decays[-1], summarize(returns, valid, axis)
            unit = _with_returns(learner.return_stats, returns_seen).std
            reward = jnp.clip(reward / unit, -LIMIT, LIMIT)
        return memory, trajectory._replace(reward=reward), Summaries(obs_seen, returns_seen)

    def samples(
        self, learner: Learner, hyper: Hyper, trajectory: Trajectory, axis: Axis
    ) -> Samples:
        """A rollout with its advantages and value targets."""
        t, values = trajectory, trajectory.extras[1]
        if values is None:
            values = self.unflatten(self.predict(learner, self.flatten(t.obs)).value)
        next_values = self.next_values(learner, t, values)
        decay = hyper["gamma"], hyper["gae_lambda"]
        cut = t.truncated
        if span := self.config.fragment_length:
            cut |= (jnp.arange(len(cut)) % span == span - 1)[:, None]
        reward, terminated = t.outcome(values)
        advantage = gae(reward, values, next_values, terminated, cut, *decay)
        return self.assemble(t, values, advantage, values + advantage, axis)

    def next_values(self, learner: Learner, trajectory: Trajectory, values: jax.Array) -> jax.Array:
        """The value of where each step led: at a truncation, of the final observation."""
        last = self.predict(learner, trajectory.last_obs, trajectory.last_carry).value
        following = jnp.concatenate([values[1:], last[None]])
        if trajectory.final_obs is None:
            return following

        def with_final() -> jax.Array:
            obs, carry, final = self.flatten(
                (trajectory.obs, trajectory.carry, trajectory.final_obs)
            )
            value = self.predict(learner, final, self.predict(learner, obs, carry).carry).value
            return jnp.where(trajectory.truncated, self.unflatten(value), following)

        if self.loops.accelerated:  # where a branch would make the host wait
            return with_final()
        return lax.cond(trajectory.truncated.any(), with_final, lambda: following)

    def assemble(
        self, t: Trajectory, values: jax.Array, advantage: jax.Array, target: jax.Array, axis: Axis
    ) -> Samples:
        if self.config.normalize_advantages:
            _, mean, var = summarize(jnp.where(t.valid, advantage, 0), t.valid, axis)
            advantage = (advantage - mean) / (jnp.sqrt(var) + 1e-8)
        memory = () if t.carry is None else (t.carry, t.ends)
        samples = Samples(t.obs, t.action, t.extras[0], values, advantage, target, t.valid, *memory)
        if self.config.loss is not None:
            samples = samples._replace(reward=t.reward, next_obs=t.next_obs)
        return self.flatten(samples)

    def flatten(self, tree: Any) -> Any:
        """(time, environment, ...) -> (sample, ...)."""
        if self.config.recurrent:
            tree = jax.tree.map(lambda x: x.swapaxes(0, 1), tree)
        return jax.tree.map(lambda x: x.reshape(-1, *x.shape[2:]), tree)

    def unflatten(self, x: jax.Array) -> jax.Array:
        length = self.config.rollout_length
        return x.reshape(-1, length).T if self.config.recurrent else x.reshape(length, -1)

    def gradient(
        self,
        loss: Loss,
        learner: Learner,
        hyper: Hyper,
        samples: Samples,
        axis: Axis,
        estimate: Callable[[Prediction], Samples] | None = None,
    ) -> tuple[Any, Metrics]:
        """The gradient of `loss`, averaged over the valid samples of all replicas.

        `estimate` makes advantages and targets from the very pass that is differentiated.
        """
        weights = axis.shares(samples.valid) * axis.size
        carry = None if samples.carry is None else samples.carry[:: self.config.rollout_length]

        def mean_loss(params: Any) -> tuple[jax.Array, Metrics]:
            current = learner._replace(params=params)
            now = self.predict(current, samples.obs, carry, samples.ends)
            batch = samples if estimate is None else estimate(now)
            total, metrics = loss(now.policy, now.value, batch, hyper)
            if self.config.loss is not None:
                inputs = self._loss_inputs(learner, hyper, batch, now, total)
                total, extra = own_loss.apply(self.config.loss, params, inputs)
                metrics |= extra
            return (total * weights).sum(), weighted_sums(metrics | {"loss": total}, weights)

        return gradient(mean_loss, learner.params, axis)

    def _loss_inputs(
        self, learner: Learner, hyper: Hyper, batch: Samples, now: Prediction, loss: jax.Array
    ) -> own_loss.LossInputs:
        obs, next_obs = (self.encode(learner, x) for x in (batch.obs, batch.next_obs))
        step = obs, batch.action, batch.reward, next_obs
        return own_loss.LossInputs(loss, now.features, *step, hyper, batch, now.policy, now.value)

    def gradient_step(
        self, loss: Loss, learner: Learner, hyper: Hyper, samples: Samples, axis: Axis
    ) -> tuple[Learner, Metrics]:
        grads, metrics = self.gradient(loss, learner, hyper, samples, axis)
        return descend(self.config.optimizer, hyper, learner, grads), metrics

    @abstractmethod
    def learn(
        self, learner: Learner, hyper: Hyper, samples: Samples, axis: Axis
    ) -> tuple[Learner, Metrics]:
        """Take this algorithm's gradient steps on one rollout's samples."""
