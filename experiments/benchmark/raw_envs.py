"""Each suite's own functions, without jaxrl's adapter, to compare that with."""

from collections.abc import Callable
from typing import Any, NamedTuple

from jax import lax


class Raw(NamedTuple):
    env: Any  # the suite's object
    reset: Callable[..., Any]  # key -> state, obs
    step: Callable[..., Any]  # key, state, action -> state, obs, reward, terminated, last


def _physics(env: Any, limit: int, repeat: int = 1) -> Raw:
    def reset(key: Any) -> Any:
        state = env.reset(key)
        return (state, 0), state.obs

    def step(key: Any, timed: Any, action: Any) -> Any:
        def once(state: Any, _: None) -> Any:
            return (state := env.step(state, action)), state.reward

        (state, rewards), time = lax.scan(once, timed[0], length=repeat), timed[1] + repeat
        over = state.done > 0
        return (state, time), state.obs, rewards.sum(), over, over | (time == limit)

    return Raw(env, reset, step)


def brax(name: str, episode_length: int = 1000, **options: Any) -> Raw:
    from brax import envs

    return _physics(envs.get_environment(name, **options), episode_length)


def playground(name: str, episode_length: int = 1000, action_repeat: int = 1) -> Raw:
    from mujoco_playground import registry

    env = registry.load(name, config_overrides={"impl": "jax"})
    return _physics(env, episode_length, action_repeat)


def craftax(name: str, **options: Any) -> Raw:
    from craftax.craftax_env import make_craftax_env_from_name

    env = make_craftax_env_from_name(name, auto_reset=False)
    params = env.default_params.replace(**options)

    def step(key: Any, state: Any, action: Any) -> Any:
        obs, state, reward, done, _ = env.step(key, state, action, params)
        return state, obs, reward, done & (state.timestep < params.max_timesteps), done

    return Raw(env, lambda key: env.reset(key, params)[::-1], step)


def jumanji(name: str, **options: Any) -> Raw:
    import jumanji

    env = jumanji.make(name, **options)

    def reset(key: Any) -> Any:
        state, first = env.reset(key)
        return state, first.observation

    def step(key: Any, state: Any, action: Any) -> Any:
        state, x = env.step(state, action)
        return state, x.observation, x.reward.sum(), (x.discount == 0).all(), x.last()

    return Raw(env, reset, step)


def navix(name: str, **options: Any) -> Raw:
    import navix

    env = navix.make(name, **options)

    def step(key: Any, state: Any, action: Any) -> Any:
        x = env._step(state, action)  # its `step` would make a reset of its own too
        return x, x.observation, x.reward, x.step_type == 2, x.step_type > 0

    return Raw(env, lambda key: ((x := env.reset(key)), x.observation), step)


def xminigrid(name: str, **options: Any) -> Raw:
    import xminigrid

    env, params = xminigrid.make(name, **options)

    def step(key: Any, state: Any, action: Any) -> Any:
        x = env.step(params, state, action)
        return x, x.observation, x.reward, x.discount == 0, x.last()

    return Raw((env, params), lambda key: ((x := env.reset(params, key)), x.observation), step)


def make(env: str, env_kwargs: Any) -> Raw:
    """Of a config's settings, such as "brax:ant" and its options."""
    suite, name = env.split(":")
    makers = {x.__name__: x for x in (brax, craftax, jumanji, navix, playground, xminigrid)}
    return makers[suite](name, **env_kwargs)
