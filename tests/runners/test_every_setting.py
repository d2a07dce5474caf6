"""Each setting that bears on learning changes the run."""

import numpy as np
import pytest

from jaxrl.config import AGENTS
from tests.probes import KEY, flat, tiny

COMMON = {
    "gamma": 0.5,
    "lr": 1e-3,
    "optimizer_eps": 0.1,
    "max_grad_norm": 1e-3,
    "total_steps": 160,
    "num_envs": 2,
    "rollout_length": 4,
    "clip_rewards": True,
    "network": [6],
    "activation": "elu",
    "precision": "bfloat16",
    "optimizer": "rmsprop",
}
PPO_BASE = {"env": "Pendulum-v1", "kl_coef": 0.1, "clip_value": 10.0, "kl_target": 0.01}
PPO_CHANGES = {
    "env_kwargs": {"g": 1.0},
    "gae_lambda": 0.5,
    "value_coef": 5,
    "entropy_coef": 0.5,
    "clip_ratio": 0.01,
    "clip_value": 1e-3,
    "kl_coef": 5,
    "kl_target": 100,
    "shared_network": True,
    "normalize_obs": False,
    "normalize_rewards": False,
    "normalize_advantages": False,
    "num_epochs": 2,
    "minibatch_size": 16,
    "recurrent": "gru",
    "fragment_length": 2,
    "state_dependent_std": True,
}
DQN_BASE = {"env": "Acrobot-v1", "learning_starts": 0, "epsilon": 0.5}
DQN_CHANGES = {
    "batch_size": 16,
    "replay_ratio": 8,
    "replay_capacity": 88,
    "learning_starts": 64,
    "epsilon": 0.1,
    "target_period": 32,
    "target_mix": 0.5,
    "huber_delta": 0.1,
    "n_step": 1,
    "double": False,
    "dueling": True,
    "head_layers": [5],
    "normalize_obs": False,
    "noisy": True,
    "layer_norm": False,
    "num_atoms": 5,
    "prioritized": True,
}
RAINBOW_CHANGES = {"priority_alpha": 1, "priority_beta": 1, "v_min": -1, "v_max": 1}
PQN_CHANGES = {"trace_lambda": 0.1, "epsilon": 1, "gamma": 0.5, "optimizer": "radam"}
SAC_CHANGES = {
    "temperature": 5,
    "target_entropy": 0.67,
    "target_mix": 0.5,
    "gamma": 0.5,
    "critic_layers": [5],
    "huber_delta": 1e-3,
    "actor_lr_scale": 0.1,
    "temperature_lr_scale": 0.1,
    "layer_norm": True,
}
CASES = {
    "pqn": ("pqn", {}, PQN_CHANGES),
    "sac": ("sac", {}, SAC_CHANGES),
    "common": ("ppo", PPO_BASE, COMMON),
    "ppo": ("ppo", PPO_BASE, PPO_CHANGES),
    "dqn": ("dqn", DQN_BASE, DQN_CHANGES | {"gamma": 0.5, "activation": "elu"}),
    "rainbow": ("dqn", DQN_BASE | {"prioritized": True, "num_atoms": 5}, RAINBOW_CHANGES),
}


def test_the_cases_cover_every_setting():
    covered = {name for *_, changes in CASES.values() for name in changes}
    covered |= {"agent", "env", "seed", "image_size", "channels", "replay_storage"}  # elsewhere
    covered |= {
        "recurrent_size",
        "num_actors",
        "epsilon_spread",
        "max_staleness",
        "rollouts_per_update",
    }
    covered |= {"action_mask", "loss", "loss_coefs", "obs_kind", "init_from", "new_heads"}
    covered |= {"env_params", "randomize", "critic_only", "own_heads"}
    for config in (entry.config(env="X") for entry in AGENTS.values() if entry.module is None):
        assert config.fields().keys() - config.marked("free").keys() <= covered


@pytest.mark.slow
@pytest.mark.parametrize("case", CASES)
def test_each_setting_changes_the_run(case):
    agent, base, changes = CASES[case]
    base = base | {"lr": 0.01, "network": [8]}
    train = tiny(agent, **base)
    baseline = flat(train(KEY).state.params)
    for name, value in changes.items():
        traced = train.config.marked("traced").get(name) is not None
        out = train(KEY, {name: value}) if traced else tiny(agent, **base | {name: value})(KEY)
        assert not np.array_equal(flat(out.state.params), baseline), name
