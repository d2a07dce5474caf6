"""`check_env`: play an environment at random, and name what breaks its contract."""

import functools
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

import jax
import numpy as np

from jaxrl.config import Config
from jaxrl.envs import convert
from jaxrl.envs.base import HostSource
from jaxrl.envs.gymnasium_pool import GymnasiumSource
from jaxrl.envs.gymnasium_vector import VectorSource
from jaxrl.envs.lookup import find_env
from jaxrl.errors import ConfigError
from jaxrl.spaces import Box, Discrete, EnvSpec


class _Seen(NamedTuple):
    obs: Any
    acted_on: bool  # an episode's last observation is not, so its mask may be empty
    reward: Any = 0.0
    terminated: Any = False
    truncated: Any = False


def check_env(
    env: Any,
    steps: int = 1000,
    env_kwargs: Mapping[str, Any] | None = None,
    action_mask: str | None = None,
) -> None:
    """Take random, allowed actions in a gymnax or gymnasium environment, given as for a config.

    Raises a `ConfigError` that names the first leaf or value that is not as declared.
    """
    config = Config(env=env, env_kwargs=env_kwargs, action_mask=action_mask, total_steps=steps)
    source = find_env(config)
    if isinstance(source, HostSource) and not isinstance(source, GymnasiumSource):
        raise ConfigError(f"check_env is for gymnax and gymnasium, but this is {source.name}")
    if isinstance(source, VectorSource):
        raise ConfigError(f"check_env takes one environment, but {source.name} makes a vector")
    play = _steps_gymnasium if isinstance(source, GymnasiumSource) else _steps_gymnax
    game, step = play(source, config.total_steps), 0
    # Some of gymnax's own environments leave their declared bounds and types. Training does not
    # mind, and a user could not mend them.
    strict = not getattr(source, "built_in", False)
    try:
        for step, seen in enumerate(game):  # noqa: B007 (the error names it)
            _check_step(source.spec, source.space, seen, strict)
    except ConfigError as error:
        raise ConfigError(f"{source.name}, after {step} observations: {error}") from None


def _steps_gymnasium(source: Any, steps: int) -> Iterator[_Seen]:
    rng = np.random.default_rng(0)
    with source.make_new() as env, source.make_new() as twin:
        obs = _values(env.reset(seed=0), "reset", "obs", "info")[0]
        yield _Seen(obs, True)
        again = twin.reset(seed=0)[0]
        for leaf in source.spec.observation.arrays:
            if not np.array_equal(leaf.of(obs), leaf.of(again)):
                raise ConfigError(f"{leaf.label} differs between two resets with the same seed")
        for _ in range(steps):
            action = np.asarray(_random_action(source.spec, obs, rng), env.action_space.dtype)
            names = "obs", "reward", "terminated", "truncated", "info"
            obs, reward, *ends, _ = _values(env.step(action[()]), "step", *names)
            yield _Seen(obs, not np.any(ends[0]) and not np.any(ends[1]), reward, *ends)
            if any(ends):
                obs = env.reset()[0]
                yield _Seen(obs, True)


def _steps_gymnax(source: Any, steps: int) -> Iterator[_Seen]:
    rng, keys = np.random.default_rng(0), jax.random.split(jax.random.key(0), steps + 1)
    obs, state = source.env.reset(keys[0], source.params)
    yield _Seen(obs, True)
    step = source.compile_raw_step()
    for key in keys[1:]:
        before = jax.tree.leaves_with_path(state)
        try:
            result = step(key, state, _random_action(source.spec, obs, rng))
        except (TypeError, ValueError) as error:
            _compare_states(source, key, state, _random_action(source.spec, obs, rng))
            raise ConfigError(f"step cannot be compiled: {error}") from error
        obs, state, reward, *ends, info = result
        _compare(before, state)
        yield _Seen(info["final_observation"], False, reward, *ends)
        yield _Seen(obs, True)


def _compare_states(source: Any, key: jax.Array, state: Any, action: Any) -> None:
    """gymnax's `step` fails without a name where `step_env` and `reset_env` disagree."""
    if hasattr(type(source.env), "step_env"):
        stepped = source.env.step_env(key, state, action, source.params)[:2]
        obs, state = source.env.reset(key, source.params)
        named = {"observation": stepped[0], "state": stepped[1]}
        _compare(jax.tree.leaves_with_path({"observation": obs, "state": state}), named)


def _compare(before: list[Any], after: Any) -> None:
    def outline(leaves: list[Any]) -> dict[str, str]:
        named = functools.partial(jax.tree_util.keystr, simple=True, separator="/")
        types = {named(path): jax.typeof(x) for path, x in leaves}
        return {name: f"{x.dtype}{list(x.shape)}" for name, x in types.items()}

    old, new = outline(before), outline(jax.tree.leaves_with_path(after))
    for name in old | new:
        if old.get(name) != new.get(name):
            raise ConfigError(
                f"{name!r} is {old.get(name, 'missing')} before a step and "
                f"{new.get(name, 'missing')} after it"
            )


def _values(result: Any, method: str, *names: str) -> Any:
    if not isinstance(result, tuple) or len(result) != len(names):
        raise ConfigError(f"{method} should return ({', '.join(names)})")
    return result


def _options(spec: EnvSpec, obs: Any) -> list[np.ndarray]:
    """For each choice of the action, the options that are allowed."""
    assert not isinstance(spec.action, Box)
    counts = (spec.action.n,) if isinstance(spec.action, Discrete) else spec.action.counts
    allowed = spec.allowed(spec.observation.pack(obs, np)[None])
    flat = np.ones(sum(counts), bool) if allowed is None else np.asarray(allowed)[0]
    return [np.flatnonzero(part) for part in np.split(flat, np.cumsum(counts)[:-1])]


def _random_action(spec: EnvSpec, obs: Any, rng: Any) -> Any:
    if isinstance(spec.action, Box):
        return spec.action.to_env(rng.uniform(-1, 1, spec.action.size).astype(np.float32))
    chosen = np.array([rng.choice(options) for options in _options(spec, obs)], np.int32)
    return spec.action.to_env(chosen[0] if isinstance(spec.action, Discrete) else chosen)


def _check_step(spec: EnvSpec, space: Any, seen: _Seen, strict: bool) -> None:
    leaves = spec.observation.arrays
    if isinstance(seen.obs, Mapping):
        for extra in seen.obs.keys() - {leaf.path[0] for leaf in leaves if leaf.path}:
            raise ConfigError(f"observation {extra!r} is not in the observation space")
    for leaf, (_, declared) in zip(leaves, convert.branches(space), strict=True):
        if problem := _problem(np.asarray(leaf.of(seen.obs)), declared, strict):
            raise ConfigError(f"{leaf.label} {problem}")
    if spec.mask and seen.acted_on and not all(map(len, _options(spec, seen.obs))):
        raise ConfigError(f"observation {spec.mask!r} allows no action")
    reward = np.asarray(seen.reward)
    if reward.size != 1 or reward.dtype.kind not in "biuf" or not np.isfinite(reward):
        raise ConfigError(f"the reward should be one finite number, got {seen.reward!r}")
    for name in ("terminated", "truncated"):
        if (flag := np.asarray(getattr(seen, name))).size != 1 or flag.dtype != bool:
            raise ConfigError(f"{name} should be one bool, got {flag!r}")


def _problem(value: np.ndarray, space: Any, strict: bool) -> str | None:
    low, high = convert.bounds(space)
    if value.shape != low.shape:
        return f"has shape {value.shape}, but its space has {low.shape}"
    whole = strict and np.dtype(space.dtype).kind != "f"
    if value.dtype.kind not in ("biu" if whole else "biuf"):
        return f"is {value.dtype}, but its space is {np.dtype(space.dtype)}"
    if not np.isfinite(value).all():
        return "is NaN or infinite"
    value, low, high = (x.astype(np.float32) for x in (value, low, high))
    if strict and (outside := (value < low) | (value > high)).any():
        x, least, most = (array[outside][0] for array in (value, low, high))
        return f"holds {x:g}, outside its space's {least:g} to {most:g}"
    return None
