"""An agent, together with what it was made for."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import jax

from jaxrl.agents import Agent
from jaxrl.config import AGENTS, Config
from jaxrl.config.static import StaticConfig
from jaxrl.counter import Counter
from jaxrl.errors import ConfigError
from jaxrl.loops import Loops
from jaxrl.runners.acting.environments import Environments, Groups
from jaxrl.runners.acting.rollout import Acting
from jaxrl.runners.agent import contract, hparams
from jaxrl.spaces import EnvSpec
from jaxrl.types import Carry, Extras, HParams, LearnerState, Noise, PerEnv


class Setup(NamedTuple):
    agent: Agent
    config: Any  # a resolved `Config`, of the class that the agent was registered with
    spec: EnvSpec
    loops: Loops

    @classmethod
    def of(cls, config: Config, spec: EnvSpec, platform: str) -> "Setup":
        """Make the agent of a resolved config for a kind of device."""
        if not config.agent:
            raise ConfigError(
                f"no agent is registered for {type(config).__name__}; see jaxrl.register_agent"
            )
        config.check_actions(spec)
        placed = config.replace(platform=platform if platform in ("cpu", "tpu") else "gpu")
        agent = AGENTS[config.agent].make(StaticConfig(placed), spec)
        agent = contract.checked(agent, config.agent, spec, config.marked("logged"))
        return cls(agent, config, spec, Loops.on(platform))

    @property
    def is_users(self) -> bool:
        """Whether a user registered the agent. Such code gets more checks than the built-in."""
        return AGENTS[self.config.agent].module is not None

    def environments(self, by_owner: Sequence[Groups]) -> Environments:
        return Environments(self.spec, by_owner, self.loops.accelerated, self.config.clip_rewards)

    def acting(self, learner: LearnerState, hparams: HParams, explore: bool = True) -> Acting:
        def act(obs: jax.Array, carry: Carry, noise: Noise) -> tuple[jax.Array, Carry, Extras]:
            return self.agent.act(learner, hparams, obs, carry, noise if explore else None)

        return Acting(act, self.agent.noise, self.agent.initial_carry, hparams)

    def shapes(self) -> tuple[LearnerState, PerEnv]:
        """The shapes and types of what `init` gives, for all environments."""

        def init() -> tuple[LearnerState, PerEnv]:
            first = hparams.at_step(hparams.initial(self.config), Counter.of(0))
            return self.agent.init(jax.random.key(0), first, self.config.num_envs)

        return jax.eval_shape(init)

    def final_hparams(self) -> HParams:
        return hparams.final(hparams.initial(self.config))

    def try_policy(self, learner: LearnerState) -> None:
        """Trace the best action, so that a fault there shows before training and not after it."""

        def best(learner: LearnerState) -> jax.Array:
            acting, carry = self.agent.for_acting(learner), self.agent.initial_carry(1)
            obs = self.spec.blank_obs()
            return self.agent.act(acting, self.final_hparams(), obs, carry, None)[0]

        try:
            jax.eval_shape(best, learner)
        except Exception as error:
            error.add_note(
                f"It was raised when {self.config.agent}'s act was asked for the best action, "
                "which it is by noise=None."
            )
            raise
