"""Which devices a run uses, and how a per-device program is spread over them."""

import contextlib
import dataclasses
import functools
import glob
import zlib
from collections.abc import Callable, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.sharding import Mesh, NamedSharding, PartitionSpec, SingleDeviceSharding

from jaxrl.axis import Axis
from jaxrl.config import Config
from jaxrl.errors import ConfigError
from jaxrl.runners.agent.hparams import under_transform
from jaxrl.runners.devices import cluster
from jaxrl.types import Device, Tree

INSTALL_CUDA = "pip install 'jax[cuda12]'"

# Processes share out the tuning of a program that they all compile, and wait a day for each other's
# part. That never comes if their programs differ, as envpool's do, or if one has it in its cache.
ACROSS_PROCESSES = {"xla_gpu_shard_autotuning": False}


def idle_gpu_notice() -> str | None:
    """What to tell someone whose machine has an NVIDIA GPU that JAX does not see."""
    if jax.default_backend() == "cpu" and glob.glob("/dev/nvidia[0-9]*"):
        return (
            f"This machine has a GPU, but JAX runs on the CPU. Run `{INSTALL_CUDA}` and check "
            "JAX_PLATFORMS, or set platform='cpu' to stay there."
        )
    return None


def platforms() -> list[str]:
    """The kinds of device that JAX may use, its default first."""
    try:
        jax.devices("cpu")
    except RuntimeError:  # JAX_PLATFORMS leaves it out
        return [jax.default_backend()]
    return list(dict.fromkeys([jax.default_backend(), "cpu"]))


def abstract(tree: Tree, sharding: jax.sharding.Sharding) -> Tree:
    """The shapes and types of `tree`, which are all that compiling needs."""
    return jax.tree.map(lambda x: jax.ShapeDtypeStruct(x.shape, x.dtype, sharding=sharding), tree)


def _find(platform: str | None, everywhere: bool) -> Sequence[Device]:
    try:
        return (jax.devices if everywhere else jax.local_devices)(backend=platform)
    except RuntimeError:
        advice = f"; run `{INSTALL_CUDA}`" if platform == "gpu" else ""
        raise ConfigError(
            f"platform is {platform!r}, but JAX finds only {jax.default_backend()} devices{advice}"
        ) from None


class Placement:
    """The devices of one learner.

    `visible` takes the place of the devices that JAX finds, to compile for another machine.
    """

    def __init__(
        self, config: Config, axis_name: str | None = None, visible: Sequence[Device] = ()
    ) -> None:
        if axis_name is not None and config.devices > 1:
            raise ConfigError("with axis_name your pmap sets the devices; leave devices at 1")
        # In a cluster, a run on one device stays within its process.
        self.processes = jax.process_count() if config.devices > 1 else 1
        self.leads = cluster.leads(self.processes > 1)
        found = visible or _find(config.platform, everywhere=self.processes > 1)
        self.platform: str = found[0].platform
        self._found = sorted(found, key=lambda device: device.process_index)
        self.devices = self._first(config.devices, f"devices={config.devices}")
        self.local_devices = [d for d in self.devices if d.process_index == jax.process_index()]
        evenly = self.processes * jax.local_device_count(config.platform)
        if self.processes > 1 and not len(found) == config.devices == evenly:
            raise ConfigError(
                f"a run across processes takes all {len(found)} devices, as many from each; "
                f"devices is {config.devices}"
            )
        self.mesh = Mesh(np.array(self.devices), ("devices",)) if config.devices > 1 else None
        self.outer_axis = axis_name
        self.axis = Axis(axis_name if self.mesh is None else "devices")
        self._off_default = not visible and self.platform != jax.default_backend()
        # Results that meet arrays from other devices have to say where they belong.
        self._pinned = self.mesh is not None or self._off_default or config.asynchronous

    def as_default(self) -> contextlib.AbstractContextManager[Any]:
        """Inside it, stray arrays go where the run is. JAX takes 75% of a GPU for its first."""
        if self._off_default:
            return jax.default_device(self.local_devices[0])
        return contextlib.nullcontext()

    def actor_devices(self, count: int) -> list[Device]:
        """`count` devices after the learner's, or for 0 the learner's own."""
        taken = len(self.devices)
        wanted = f"devices + actor_devices = {taken + count}"
        return self._first(taken + count, wanted)[taken:] or self.devices

    def local_part(self, per_env: list[int]) -> list[int]:
        share = len(per_env) // self.processes
        return per_env[jax.process_index() % self.processes * share :][:share]

    def from_local(self, rows: np.ndarray | None) -> Tree:
        """One array of all environments' rows, from this process's."""
        if self.processes == 1:
            return rows
        return jax.make_array_from_process_local_data(self.sharding(PartitionSpec("devices")), rows)

    def agree(self, *flags: int) -> list[int]:
        """The largest of each flag over the run's processes, so that they all decide alike."""
        return cluster.any_process(*flags) if self.processes > 1 else list(flags)

    def check_alike(self, value: object, what: str) -> None:
        mark = zlib.crc32(repr(value).encode()) // 2
        if sum(self.agree(mark, -mark)):  # the largest minus the smallest
            raise ConfigError(f"all processes need the same {what}")

    def _first(self, count: int, wanted: str) -> list[Device]:
        if count > len(self._found):
            raise ConfigError(
                f"{wanted}, but JAX finds {len(self._found)} ({self.platform}); to simulate them "
                f"on the CPU, set JAX_NUM_CPU_DEVICES={count}"
            )
        return self._found[:count]

    def sharding(self, spec: PartitionSpec) -> jax.sharding.Sharding:
        if self.mesh is None:
            return SingleDeviceSharding(self.devices[0])
        return NamedSharding(self.mesh, spec)

    def abstract(self, tree: Tree, layout: Tree) -> Tree:
        """The shapes and types of `tree`, lying on these devices as `layout` says."""
        return jax.tree.map(lambda spec, part: abstract(part, self.sharding(spec)), layout, tree)

    def as_results(self, shapes: Tree, layout: Tree) -> Tree:
        """What a program would give, so that the next one can be compiled before it has run."""
        if self._pinned:
            return self.abstract(shapes, layout)
        return jax.tree.map(lambda x: x.update(sharding=None), shapes)

    def compile(self, program: Callable[..., Any], takes: Tree, gives: Tree, **options: Any) -> Any:
        """Jit a per-device program. `takes` and `gives` say how its values lie on the devices."""
        if self.mesh is not None:
            program = _on_each_device(program, self.mesh, takes, gives)
        if self._pinned:
            options["out_shardings"] = jax.tree.map(self.sharding, gives)
        jitted = jax.jit(program, **options)
        if self.processes == 1:
            return jitted
        return _Outermost(jax.jit(program, compiler_options=ACROSS_PROCESSES, **options), jitted)


def _on_each_device(
    program: Callable[..., Any], mesh: Mesh, takes: Tree, gives: Tree
) -> Callable[..., Any]:
    """`shard_map`, without an empty array among its operands, on which XLA crashes.

    An empty argument goes in with its axes of length 0 widened to 1. The inner jit keeps the
    program's constants from becoming operands.
    """

    def widened(x: jax.Array) -> jax.Array:
        return x if x.size else jnp.zeros([max(size, 1) for size in x.shape], x.dtype)

    def narrowed(x: jax.Array, whole: jax.Array) -> jax.Array:
        return x if whole.size else jnp.zeros(np.minimum(x.shape, whole.shape), x.dtype)

    @functools.wraps(program)
    def spread(*args: Tree) -> Tree:
        inner = jax.jit(lambda *parts: program(*jax.tree.map(narrowed, parts, args)))
        # Unchecked as under pmap: gradients stay local until `Axis` averages them, and
        # environments need not declare which of their values vary.
        mapped = jax.shard_map(inner, mesh=mesh, in_specs=takes, out_specs=gives, check_vma=False)
        return mapped(*jax.tree.map(widened, args))

    return spread


@dataclasses.dataclass(frozen=True)
class _Outermost:
    """A program with compiler options, which JAX refuses inside another transform."""

    with_options: Any
    plain: Any

    def __call__(self, *args: Tree) -> Tree:
        return (self.plain if under_transform(args) else self.with_options)(*args)

    def eval_shape(self, *args: Tree) -> Tree:
        return self.with_options.eval_shape(*args)

    def lower(self, *args: Tree) -> jax.stages.Lowered:
        return self.with_options.lower(*args)
