"""What each leaf of an observation is taken for, and what the environment is handed."""

import gymnasium
import jax.numpy as jnp
import numpy as np
import pytest
from gymnasium.spaces import Box, Dict, Discrete, MultiBinary, MultiDiscrete

import jaxrl
from jaxrl import ConfigError
from jaxrl.networks.encoding import encode
from jaxrl.runs.logs.description import describe
from tests.probes import KEY, Corridor, Scripted, showing, tiny

BYTES = Box(0, 255, (7, 7, 3), np.uint8)


@pytest.mark.parametrize(
    ("space", "printed", "network"),
    [
        (Box(-1, 1, (4,)), "4 numbers, standardized", "mlp"),
        (Discrete(40), "1 symbol, one-hot as 40 inputs", "mlp"),
        (MultiDiscrete([40, 2]), "2 symbols, one-hot as 42 inputs", "mlp"),
        (Box(0, 5, (6, 6), np.int64), "6x6 symbols in an image, one-hot as 216 inputs", "minatar"),
        (BYTES, "7x7x3 pixels, divided by 255", "minatar"),
        (MultiBinary((9, 9, 2)), "9x9x2 pixels", "minatar"),
        (Box(0, 1, (40, 40)), "40x40 pixels", "nature"),
        (Box(0, 255, (4, 64, 64, 3), np.uint8), "4x64x64x3 pixels, divided by 255", "nature"),
        (Box(-np.inf, np.inf, (40, 40, 3)), "40x40x3 numbers in an image, standardized", "nature"),
        (Box(-np.inf, np.inf, (5, 5)), "5x5 numbers, standardized", "mlp"),
    ],
)
@pytest.mark.parametrize("agent", ["ppo", "dqn"])
def test_the_run_prints_what_it_decided(agent, space, printed, network):
    train = tiny(agent, env=showing(space))
    assert f"observations: {printed}" in describe(train) and train.config.network == network


def test_small_codes_in_a_space_of_bytes_are_not_left_near_zero():
    train = tiny(env=showing(BYTES, obs=np.full(BYTES.shape, 5, np.uint8)))
    assert train.spec.observation.kind == "numbers" and train.config.normalize_obs


def seen(space, obs, **changes):
    spec = tiny(env=showing(space), **changes).source.spec
    return encode(spec, spec.observation.pack(obs)[None])


def test_each_choice_has_its_own_one_hot_part():
    space = MultiDiscrete([2, 3], start=[0, -1])
    assert seen(space, [1, -1]).tolist() == [[0, 1, 1, 0, 0]]
    assert seen(space, [1, -1], obs_kind="Numbers").tolist() == [[1, -1]]
    both = Dict(a=space, b=Box(0, 2, (1,), int))
    leaves = seen(both, {"a": [0, 0], "b": [2]}, obs_kind={"b": "symbols"})
    assert (leaves["a"].tolist(), leaves["b"].tolist()) == ([[1, 0, 0, 1, 0]], [[0, 0, 1]])


def test_minigrids_image_is_symbols():
    train = tiny(env="envpool:MiniGrid-Empty-5x5-v0")
    image = encode(train.spec, train.init(KEY).actors.obs)["image"]
    assert image.shape == (4, 7, 7, 21) and (image.sum(-1) == 3).all()


@pytest.mark.parametrize("shape", [(2, 9, 8, 3), (2, 3, 9, 8)])
def test_stacked_frames_join_the_channels(shape):
    params = tiny(env=showing(Box(0, 1, shape))).init(KEY).params
    assert params["torso"]["params"]["Conv_0"]["kernel"].shape == (3, 3, 6, 16)


@pytest.mark.parametrize(
    ("space", "changes", "message"),
    [
        (Discrete(10**7), {}, "10,000,000 one-hot inputs"),
        (Box(0, 1, (3,)), {"obs_kind": "pixels"}, "cannot be pixels"),
        (Box(0, 1, (3,)), {"obs_kind": "symbols"}, "cannot be symbols"),
        (Dict(board=BYTES), {"obs_kind": {"bord": "symbols"}}, "nearest is 'board'"),
    ],
)
def test_what_cannot_be_read_is_refused(space, changes, message):
    with pytest.raises(ConfigError, match=message):
        tiny(env=showing(space), **changes)


def test_floats_in_a_space_of_bytes_are_named():
    with pytest.raises(ConfigError, match="is float64, but its space is uint8"):
        tiny(env=showing(BYTES, obs=np.full(BYTES.shape, 0.5))).init(KEY)


def test_a_bare_atari_name_never_means_raw_frames(monkeypatch):
    spec = gymnasium.envs.registration.EnvSpec("ALE/Unported-v5", "ale_py.env:AtariEnv")
    monkeypatch.setitem(gymnasium.registry, spec.id, spec)
    with pytest.raises(ConfigError, match="preprocessing from envpool"):
        tiny(env=spec.id)


def test_copies_may_not_share_a_simulator():
    only = Scripted()
    for make in (lambda: only, lambda: gymnasium.wrappers.TimeLimit(only, 9)):
        with pytest.raises(ConfigError, match="same environment twice"):
            tiny(env=make).init(KEY)
        with pytest.raises(ConfigError, match="same environment twice"):
            jaxrl.check_env(make)


@pytest.mark.parametrize(
    ("env", "option"),
    [("envpool:CliffWalking-v0", "max_episode_steps"), ("CartPole-v1", "masscart")],
)
def test_an_option_that_the_environment_ignores_is_refused(env, option):
    with pytest.raises(ConfigError, match=f"(ignores|never reads) .*{option}"):
        tiny(env=env, env_kwargs={option: 20})


@pytest.mark.parametrize(
    "space",
    [
        Box(-0.1, 0.1, (2,), np.float64),
        Box(0.7, np.inf, (2,), np.float64),
        Box(-np.inf, -0.3, (2,)),
    ],
)
def test_actions_lie_inside_their_space(space):
    action = tiny(env=lambda: Scripted(space)).source.spec.action
    assert np.asarray(action.to_env(jnp.array([-1e9, 1e9]))) in space


@pytest.mark.parametrize("side", [1, -1])
def test_the_best_action_beyond_a_lone_bound_is_found(side):
    class Aim(Corridor):
        def step_env(self, key, state, action, params):
            obs, state, _, *rest = super().step_env(key, state, action, params)
            return obs, state, -abs(action[0] - 12 * side), *rest

        def action_space(self, params):
            return Box(*sorted([10 * side, np.inf * side]), (1,))

    train = jaxrl.make_train({"agent": "ppo", "env": Aim(True), "total_steps": 50_000})
    np.testing.assert_allclose(train.policy(train(KEY).state).act(np.eye(2)), 12 * side, atol=0.2)
