"""What the built-in actor-critics share around their update: networks, acting and normalizers."""

import functools
from typing import NamedTuple

import jax
import jax.numpy as jnp
import optax

from jaxrl import keys
from jaxrl.agents import normalize
from jaxrl.agents.agent import Agent, Update
from jaxrl.agents.gradients import Network
from jaxrl.agents.normalize import RunningStats
from jaxrl.agents.optimizer import make_optimizer
from jaxrl.agents.own_loss import OwnLoss, own_loss_of
from jaxrl.agents.samples import blank_samples, gae_samples
from jaxrl.axis import Axis
from jaxrl.config import ActorCriticConfig
from jaxrl.losses import Samples
from jaxrl.networks import PolicyHead, encode, make_core, make_torso
from jaxrl.networks.actor_critic import ActorCriticNetwork, Prediction
from jaxrl.networks.distributions import draw_noise
from jaxrl.networks.own import OwnActorCritic
from jaxrl.replay.trajectory import Trajectory
from jaxrl.spaces import EnvSpec
from jaxrl.types import Carry, Extras, HParams, Noise, Params, Tree


class ActorCriticLearner(NamedTuple):
    params: Params
    opt_state: optax.OptState
    key: Tree
    obs_stats: RunningStats | None
    return_stats: RunningStats | None
    kl_scale: Tree  # what PPO's adaptation has multiplied `kl_coef` by
    extra: Tree = None  # for the state of an agent that wraps this one


def _make_model(config: ActorCriticConfig, spec: EnvSpec) -> ActorCriticNetwork | OwnActorCritic:
    torso = make_torso(config, spec)
    if config.own_heads:
        return OwnActorCritic(torso, spec.action)
    return ActorCriticNetwork(
        torso,
        PolicyHead(spec.action, config.state_dependent_std),
        config.shared_network,
        make_core(config, spec, torso),
        make_torso(config, spec, critic=True) if spec.critic_only else None,
        spec.critic_only,
    )


class ActorCritic:
    """The parts of an actor-critic that a config asks for.

    Its `per_env` is each environment's discounted return so far, which scales the rewards.
    """

    def __init__(self, config: ActorCriticConfig, spec: EnvSpec) -> None:
        self.config, self.spec = config, spec
        self.model = _make_model(config, spec)

    def agent(self, update: Update) -> Agent:
        return Agent(
            self._init,
            self._act,
            update,
            value=self._value,
            noise=functools.partial(draw_noise, self.spec.action),
            initial_carry=self.model.initial_carry,
            reset=lambda returns, obs: jnp.zeros_like(returns),
            for_acting=lambda learner: learner._replace(opt_state=None, key=None, kl_scale=None),
        )

    def network(self, learner: ActorCriticLearner) -> Network:
        """The network behind the learner's observation normalizer."""

        def apply(
            params: Params, obs: jax.Array, carry: Carry = None, ends: jax.Array | None = None
        ) -> Prediction:
            x = normalize.standardized(self.spec, learner.obs_stats, obs, critic=True)
            return self.model.apply(params, x, carry, ends, self.spec.allowed(obs))

        return apply

    def optimizer(
        self, learner: ActorCriticLearner, hparams: HParams
    ) -> optax.GradientTransformation:
        return make_optimizer(self.config, hparams, learner.params)

    def extension(self, learner: ActorCriticLearner, hparams: HParams) -> OwnLoss | None:
        return own_loss_of(self.config, self.spec, learner.obs_stats, hparams)

    def samples(
        self, learner: ActorCriticLearner, hparams: HParams, trajectory: Trajectory, axis: Axis
    ) -> Samples:
        return gae_samples(
            self.network(learner),
            learner.params,
            trajectory,
            hparams,
            axis,
            normalize_advantages=self.config.normalize_advantages,
            fragment_length=self.config.fragment_length,
        )

    def _init(
        self, key: jax.Array, hparams: HParams, num_envs: int
    ) -> tuple[ActorCriticLearner, jax.Array]:
        config, obs = self.config, self.spec.blank_obs()
        params_key, stream_key = jax.random.split(key)
        learner = ActorCriticLearner(
            params=self.model.init(params_key, encode(self.spec, obs, critic=True)),
            opt_state=None,
            key=keys.stream(stream_key),
            obs_stats=normalize.initial_obs_stats(self.spec) if config.normalize_obs else None,
            return_stats=RunningStats.create() if config.normalize_rewards else None,
            kl_scale=jnp.float32(1) if "kl_coef" in hparams else None,
        )
        if own_loss := self.extension(learner, hparams):
            now = self.network(learner)(learner.params, obs, self.model.initial_carry(1))
            blank = blank_samples(self.spec, now.policy)
            learner = learner._replace(params=own_loss.init(params_key, learner.params, now, blank))
        opt_state = self.optimizer(learner, hparams).init(learner.params)
        return learner._replace(opt_state=opt_state), jnp.zeros(num_envs, jnp.float32)

    def _act(
        self,
        learner: ActorCriticLearner,
        hparams: HParams,
        obs: jax.Array,
        carry: Carry,
        noise: Noise,
    ) -> tuple[jax.Array, Carry, Extras]:
        policy, value, carry, _ = self.network(learner)(learner.params, obs, carry)
        action = policy.mode() if noise is None else policy.sample(noise)
        # A separate critic without memory is cheaper to run once, on the whole rollout.
        later = carry is None and not self.model.shared
        return action, carry, (policy, None if later else value)

    def _value(self, learner: ActorCriticLearner, obs: jax.Array, carry: Carry) -> jax.Array:
        value = self.network(learner)(learner.params, obs, carry).value
        return value if learner.return_stats is None else value * learner.return_stats.std
