"""Where replay's frames lie. Everything else about replay is on the device either way."""

from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax.experimental import io_callback

from jaxrl.axis import Axis


class Places(NamedTuple):
    """Indices into the frames; the two broadcast together."""

    env: jax.Array
    slot: jax.Array


class DeviceFrames:
    """Frames as one array in the buffer: (environments, slots, values)."""

    def init(self, shape: tuple[int, int, int], dtype: Any) -> jax.Array:
        return jnp.zeros(shape, dtype)

    def write(self, frames: jax.Array, places: Places, values: jax.Array) -> jax.Array:
        """An `env` out of range is skipped. No two places are equal."""
        # Without that promise, a GPU writes each byte by compare-and-swap.
        return frames.at[places].set(values, mode="drop", unique_indices=True)

    def read(self, frames: jax.Array, places: Places, upcoming: Places | None = None) -> jax.Array:
        return frames.at[places].get(mode="promise_in_bounds")


class HostFrames(DeviceFrames):
    """Frames in host memory, for all devices. The buffer holds only a token that orders access.

    A read can name the places of the next one, which a thread then gathers while the device learns.
    """

    def __init__(self, shape: tuple[int, int, int], dtype: Any, axis: Axis) -> None:
        self.array = np.zeros(shape, dtype)
        self._axis = axis
        self._worker = ThreadPoolExecutor(1, "jaxrl-prefetch")
        self._ahead: dict[int, tuple[Any, Future[np.ndarray]]] = {}  # by device

    def init(self, shape: tuple[int, int, int], dtype: Any) -> jax.Array:
        return jnp.zeros(shape[0], jnp.uint8)

    def write(self, frames: jax.Array, places: Places, values: jax.Array) -> jax.Array:
        return io_callback(self._write, frames, frames, self._axis.index, places, values)

    def read(self, frames: jax.Array, places: Places, upcoming: Places | None = None) -> jax.Array:
        shape = (*jnp.broadcast_shapes(places.env.shape, places.slot.shape), self.array.shape[2])
        result = jax.ShapeDtypeStruct(shape, self.array.dtype)
        return io_callback(self._read, result, frames, self._axis.index, places, upcoming)

    def _shard(self, token: Any, device: Any) -> np.ndarray:
        start = int(device) * len(token)
        return self.array[start : start + len(token)]

    def _write(self, token: Any, device: Any, places: Places, values: Any) -> Any:
        self._ahead.pop(int(device), None)  # it may hold what is overwritten now
        env, slot = np.broadcast_arrays(*map(np.asarray, places))
        kept = env < len(token)
        self._shard(token, device)[env[kept], slot[kept]] = np.asarray(values)[kept]
        return token

    def _read(self, token: Any, device: Any, places: Places, upcoming: Places | None) -> Any:
        shard, index = self._shard(token, device), tuple(map(np.array, places))
        expected, future = self._ahead.pop(int(device), ((), None))
        if upcoming is not None:
            ahead = tuple(map(np.array, upcoming))
            if not all(map(np.array_equal, ahead, index)):
                self._ahead[int(device)] = ahead, self._worker.submit(shard.__getitem__, ahead)
        if future is not None and all(map(np.array_equal, expected, index)):
            return future.result()
        return shard[index]
