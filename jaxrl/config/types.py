"""The kinds of value that settings take, each with its rules."""

import contextlib
import functools
import inspect
import itertools
import math
import numbers
import os
from collections.abc import Iterator, Mapping
from typing import Annotated, Any, Literal, NamedTuple

from pydantic import BeforeValidator, Field, PlainValidator, TypeAdapter

from jaxrl.errors import ConfigError

MAX_ITEMS = 1000  # points of a schedule, layers of a network
NETWORKS = ("mlp", "minatar", "nature", "rllib84", "rllib42", "impala", "per_leaf")
OPTIMIZERS = ("adam", "radam", "rmsprop")
TRAITS = (
    "atari",
    "critic_only",
    "image_leaves",
    "number_grid",
    "numbers",
    "pixels",
    "grid",
    "continuous",
    "recurrent",
)
# The prefix of each suite of JAX environments, and the package that has it.
SUITES = {x: x for x in ("brax", "craftax", "jumanji", "navix", "xminigrid")}
SUITES["playground"] = "mujoco_playground"
_FRACTIONS = 'should count environment steps; write a share of the run as a percentage, like "50%"'

adapter = functools.cache(TypeAdapter)  # building one takes a millisecond

Points = tuple[tuple[int | str, float], ...]


def _number(value: Any) -> Any:
    """Let `1e7`, `"1e7"` and NumPy scalars through as plain numbers, but not `True`."""
    if hasattr(value, "item") and getattr(value, "ndim", 0) == 0:
        value = value.item()
    if isinstance(value, bool):
        raise ValueError("should be a number")
    if isinstance(value, str):
        for parse in (int, float):
            with contextlib.suppress(ValueError):
                return parse(value)
    return value


_Number = BeforeValidator(_number)
Lowercase = BeforeValidator(lambda value: value.lower() if isinstance(value, str) else value)
Activation = Annotated[Literal["tanh", "relu", "elu", "silu", "linear"], Lowercase]
Auto = Annotated[Literal["auto"], Lowercase]
Integer = Annotated[int, _Number]
Count = Annotated[int, Field(ge=1, le=2**30), _Number]
Whole = Annotated[int, Field(ge=0, le=2**30), _Number]
OneOrTwo = Annotated[int, Field(ge=1, le=2), _Number]
Steps = Annotated[int, Field(ge=1, le=2**53), _Number]
Window = Annotated[int, Field(ge=1, le=MAX_ITEMS), _Number]
Seed = Annotated[int, Field(ge=0, lt=2**32), _Number]
Real = Annotated[float, Field(allow_inf_nan=False), _Number]
Fraction = Annotated[float, Field(ge=0, le=1), _Number]
Share = Annotated[float, Field(gt=0, le=1), _Number]
Weight = Annotated[float, Field(ge=0, allow_inf_nan=False), _Number]
Positive = Annotated[float, Field(gt=0, allow_inf_nan=False), _Number]
Limit = Annotated[Positive | None, BeforeValidator(lambda x: None if x == math.inf else x)]


def _items(value: Any) -> list[Any]:
    if not isinstance(value, list | tuple) or not 0 < len(value) <= MAX_ITEMS:
        raise ValueError(f"should be a list of 1 to {MAX_ITEMS} items")
    return list(value)


def _moment(value: Any) -> int | str:
    """A step, or a share of the run such as "50%"."""
    if isinstance(value, str) and value.strip().endswith("%"):
        return f"{adapter(Weight).validate_python(value.strip()[:-1]):.10g}%"
    if 0 < (step := adapter(Weight).validate_python(value)) < 1:
        raise ValueError(_FRACTIONS)
    return int(step)


def _schedule(value: Any, kind: Any = Weight) -> float | Points:
    value = value.tolist() if hasattr(value, "tolist") else value
    if not isinstance(value, list | tuple):
        return adapter(kind).validate_python(value)
    if not all(isinstance(point, list | tuple) and len(point) == 2 for point in _items(value)):
        raise ValueError("should be a number or [[step, value], ...]")
    points = tuple((_moment(at), adapter(kind).validate_python(x)) for at, x in value)
    if points[-1][0] == 1:
        raise ValueError(_FRACTIONS)
    steps = [at for at, _ in points if isinstance(at, int)]
    shares = [float(at[:-1]) for at, _ in points if isinstance(at, str)]
    if any(a >= b for kind in (steps, shares) for a, b in itertools.pairwise(kind)):
        raise ValueError("should have rising steps")
    return points


Schedule = Annotated[Any, PlainValidator(lambda value: _schedule(value))]
"""A number, or `[[step, value], ...]`: linear between the points and flat outside them."""


def _step_at(percent: float, total_steps: int) -> int:
    step = round(percent * total_steps / 100)
    return 2 if step == 1 else step  # a schedule that ends at step 1 is taken for fractions


def in_steps(name: str, setting: Any, total_steps: int) -> Any:
    """A setting with each share of the run in its schedule turned into a step."""
    if not isinstance(setting, tuple):
        return setting
    points: list[tuple[int, float]] = []
    for at, level in setting:
        step = at if isinstance(at, int) else _step_at(float(at[:-1]), total_steps)
        if points and step <= points[-1][0]:
            if any(isinstance(x, int) and x > 0 for x, _ in setting):
                raise ConfigError(
                    f"{name} should have rising steps, but with total_steps={total_steps:,}, step "
                    f"{step:,} follows step {points[-1][0]:,}"
                )
            step = points[-1][0] + 2  # the run is so short that two shares round to one step
        points.append((step, level))
    return tuple(points)


def _pair(value: Any, kind: Any = Count) -> tuple[int, int]:
    both = value if isinstance(value, list | tuple) else (value, value)
    return adapter(tuple[kind, kind]).validate_python(both)


Pair = Annotated[Any, PlainValidator(lambda value: _pair(value))]


class ConvLayer(NamedTuple):
    """Sizes are (height, width). Padding is per side, or "same" as TensorFlow means it."""

    channels: int
    kernel: tuple[int, int]
    stride: tuple[int, int] = (1, 1)
    padding: tuple[int, int] | str = (0, 0)


def _layer(value: Any) -> int | ConvLayer:
    if isinstance(value, numbers.Number | str):
        return adapter(Count).validate_python(value)
    if not isinstance(value, list | tuple) or len(value) not in (3, 4):
        raise ValueError("should list widths or (channels, kernel, stride, padding) layers")
    return conv_layer(*value)


def conv_layer(channels: Any, kernel: Any, stride: Any, padding: Any = 0) -> ConvLayer:
    if isinstance(padding, str):
        if padding.lower() not in ("same", "valid"):
            raise ValueError("should have a number, 'same' or 'valid' as padding")
        padding = "same" if padding.lower() == "same" else 0
    return ConvLayer(
        adapter(Count).validate_python(channels),
        _pair(kernel),
        _pair(stride),
        padding if padding == "same" else _pair(padding, Whole),
    )


def _module(value: Any, otherwise: str) -> Any:
    """A Linen module as it is, and a function that makes an NNX module as a Linen one."""
    if hasattr(value, "apply") and not isinstance(value, type):
        return value
    if callable(value):
        from flax import nnx

        if isinstance(value, nnx.Module):
            raise ValueError(
                "should be a function of `rngs` that makes this NNX module, so that each seed "
                "starts with weights of its own"
            )
        make = value.__init__ if isinstance(value, type) else value  # type: ignore[misc]
        if "rngs" in inspect.signature(make).parameters:
            return nnx.bridge.ToLinen(value)
    raise ValueError(
        f"should be {otherwise}, an instance of a Flax module, or for NNX a function of `rngs`"
    )


def _recurrent(value: Any) -> Any:
    if isinstance(value, str) and value.lower() in ("lstm", "gru"):
        return value.lower()
    return None if value is None else _module(value, "'lstm' or 'gru'")


Recurrent = Annotated[Any, PlainValidator(_recurrent)]


def _network(value: Any) -> Any:
    if isinstance(value, str):
        if value.lower() not in NETWORKS:
            raise ValueError(f"should be a layer list or one of {', '.join(NETWORKS)}")
        return value.lower()
    if not isinstance(value, list | tuple):
        return _module(value, "a name, a layer list")
    layers = tuple(_layer(layer) for layer in _items(value))
    if any(isinstance(a, int) and isinstance(b, ConvLayer) for a, b in itertools.pairwise(layers)):
        raise ValueError("should have its conv layers before its dense layers")
    return layers


Network = Annotated[Any, PlainValidator(_network)]
Widths = Annotated[tuple[Count, ...], Field(max_length=MAX_ITEMS)]


def _optimizer(value: Any) -> Any:
    if isinstance(value, str) and value.lower() in OPTIMIZERS:
        return value.lower()
    if callable(value) or (hasattr(value, "init") and hasattr(value, "update")):
        return value
    raise ValueError("should be 'adam', 'radam', 'rmsprop', or in Python an optax optimizer")


Optimizer = Annotated[Any, PlainValidator(_optimizer)]


def _loss(value: Any) -> Any:
    if value is None or (callable(value) and not isinstance(value, type)):
        return value
    raise ValueError("should be a function or an instance of a Flax module")


Loss = Annotated[Any, PlainValidator(_loss)]


def suite_of(env: Any) -> str | None:
    """The suite of an environment object, unless it has gymnax's methods as it is."""
    first = env[0] if isinstance(env, tuple) and env else env  # xminigrid.make gives a pair
    packages = {kind.__module__.partition(".")[0] for kind in type(first).__mro__}
    suite = next((name for name, package in SUITES.items() if package in packages), None)
    like_gymnax = hasattr(first, "default_params") and suite != "xminigrid"
    return suite if hasattr(first, "step") and not like_gymnax else None


def _environment(value: Any) -> Any:
    if isinstance(value, str):
        return value.strip()
    if callable(value) or hasattr(value, "default_params") or suite_of(value):
        return value
    if hasattr(value, "single_action_space"):
        raise ValueError("should be a function that takes num_envs and makes this vector")
    raise ValueError("should be a name, a JAX environment or a function making a gymnasium one")


Environment = Annotated[Any, PlainValidator(_environment)]


def _names(value: Any) -> tuple[str, ...]:
    listed = value.split(",") if isinstance(value, str) else value
    names = adapter(Annotated[list[str], Field(max_length=MAX_ITEMS)]).validate_python(listed)
    return tuple(dict.fromkeys(name.strip() for name in names))


Names = Annotated[Any, PlainValidator(_names)]


def _folder(value: Any) -> str | None:
    if value is None:
        return None
    if type(value) is not int and not (isinstance(value, str | os.PathLike) and str(value)):
        raise ValueError("should be the path of a run directory")
    return str(value).rstrip("/") or "/"


Folder = Annotated[Any, PlainValidator(_folder)]


class FrozenMapping(Mapping[str, Any]):
    """Keyword arguments that can be hashed, pickled and not changed."""

    def __init__(self, items: Any = ()) -> None:
        self._items = dict(items)

    def __getitem__(self, key: str) -> Any:
        return self._items[key]

    def __iter__(self) -> Iterator[str]:
        return iter(self._items)

    def __len__(self) -> int:
        return len(self._items)

    def __hash__(self) -> int:
        return hash(frozenset(self._items))

    def __repr__(self) -> str:
        return repr(self._items)


def _keywords(value: Any) -> FrozenMapping:
    return FrozenMapping(adapter(dict[str, Any]).validate_python(value or {}))


Keywords = Annotated[Any, PlainValidator(_keywords)]


def _kinds(value: Any) -> Any:
    kind: Any = Annotated[Literal["pixels", "symbols", "numbers"], Lowercase]
    if isinstance(value, Mapping):
        named = {str(name): x for name, x in value.items()}  # a Tuple's entries are numbered
        return FrozenMapping(adapter(dict[str, kind]).validate_python(named))
    return adapter(kind | None).validate_python(value)


Kinds = Annotated[Any, PlainValidator(_kinds)]


def _coefs(value: Any) -> FrozenMapping:
    return FrozenMapping(adapter(dict[str, Schedule]).validate_python(dict(_keywords(value))))


Coefs = Annotated[Any, PlainValidator(_coefs)]


def _env_params(value: Any) -> FrozenMapping:
    return FrozenMapping({name: _schedule(x, Real) for name, x in _keywords(value).items()})


EnvParams = Annotated[Any, PlainValidator(_env_params)]


def _randomize(value: Any) -> Any:
    # Text in angle brackets is what a run directory keeps of the function.
    if value is None or callable(value) or (isinstance(value, str) and value.startswith("<")):
        return value
    raise ValueError("should be a function of (key, params, env_params)")


Randomize = Annotated[Any, PlainValidator(_randomize)]
