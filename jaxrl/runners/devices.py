"""Which devices a run uses, and how a per-device program is spread over them."""

import glob
from collections.abc import Callable
from typing import Any

import jax
import numpy as np
from jax.sharding import Mesh, NamedSharding, PartitionSpec, SingleDeviceSharding

from jaxrl.axis import Axis
from jaxrl.config import Config
from jaxrl.errors import ConfigError
from jaxrl.runners import cluster

INSTALL_CUDA = "pip install 'jax[cuda12]'"


def idle_gpu_notice() -> str | None:
    """What to tell someone whose machine has an NVIDIA GPU that JAX does not see."""
    if jax.default_backend() == "cpu" and glob.glob("/dev/nvidia[0-9]*"):
        return (
            f"This machine has a GPU, but JAX runs on the CPU. Run `{INSTALL_CUDA}` and check "
            "JAX_PLATFORMS, or set platform='cpu' to stay there."
        )
    return None


class Placement:
    """The devices of one learner."""

    def __init__(self, config: Config, axis_name: str | None = None) -> None:
        if axis_name is not None and config.devices > 1:
            raise ConfigError("with axis_name your pmap sets the devices; leave devices at 1")
        # In a cluster, a run on one device stays within its process.
        self.processes = jax.process_count() if config.devices > 1 else 1
        self.leads = cluster.leads(self.processes > 1)
        try:
            found = (jax.devices if self.processes > 1 else jax.local_devices)(
                backend=config.platform
            )
        except RuntimeError:
            advice = f"; run `{INSTALL_CUDA}`" if config.platform == "gpu" else ""
            raise ConfigError(
                f"platform is {config.platform!r}, but JAX finds only "
                f"{jax.default_backend()} devices{advice}"
            ) from None
        self.platform: str = found[0].platform
        self._found = sorted(found, key=lambda device: device.process_index)
        self.devices = self._first(config.devices, f"devices={config.devices}")
        self.local_devices = [d for d in self.devices if d.process_index == jax.process_index()]
        if self.processes > 1 and not len(
            found
        ) == config.devices == self.processes * jax.local_device_count(config.platform):
            raise ConfigError(
                f"a run across processes takes all {len(found)} devices, as many from each; "
                f"devices is {config.devices}"
            )
        self.mesh = Mesh(np.array(self.devices), ("devices",)) if config.devices > 1 else None
        self.outer_axis = axis_name
        self.axis = Axis(axis_name if self.mesh is None else "devices")
        # Results that meet arrays from other devices have to say where they belong.
        self._pinned = self.platform != jax.default_backend() or config.asynchronous

    def actor_devices(self, count: int) -> list[Any]:
        """`count` devices after the learner's, or for 0 the learner's own."""
        taken = len(self.devices)
        wanted = f"devices + actor_devices = {taken + count}"
        return self._first(taken + count, wanted)[taken:] or self.devices

    def local_part(self, per_env: list[int]) -> list[int]:
        share = len(per_env) // self.processes
        return per_env[jax.process_index() % self.processes * share :][:share]

    def from_local(self, rows: np.ndarray | None) -> Any:
        """One array of all environments' rows, from this process's."""
        if self.processes == 1:
            return rows
        return jax.make_array_from_process_local_data(self.sharding(PartitionSpec("devices")), rows)

    def _first(self, count: int, wanted: str) -> list[Any]:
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

    def compile(self, program: Callable[..., Any], takes: Any, gives: Any, **options: Any) -> Any:
        """Jit a per-device program. `takes` and `gives` say how its values lie on the devices."""
        if self.mesh is not None:
            # Unchecked as under pmap: gradients stay local until `Axis` averages them, and
            # environments need not declare which of their values vary.
            program = jax.shard_map(
                program, mesh=self.mesh, in_specs=takes, out_specs=gives, check_vma=False
            )
        if self.mesh is not None or self._pinned:
            options["out_shardings"] = jax.tree.map(self.sharding, gives)
        return jax.jit(program, **options)
