"""Named arrays on disk, through orbax, with checksums. Large ones go piece by piece."""

import contextlib
import functools
import importlib
import tempfile
import zlib
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from jaxrl.errors import ConfigError, DamagedCheckpoint
from jaxrl.replay.storage import is_on_host
from jaxrl.runners.devices.cluster import gathered
from jaxrl.types import Tree

PIECE_BYTES = 2**27
_STRANDS = 8  # arrays that a piece is split into, which orbax compresses in parallel

Arrays = dict[str, Any]


def _is_key(x: Any) -> bool:
    return jnp.issubdtype(x.dtype, jax.dtypes.prng_key)


def by_name(tree: Tree) -> Arrays:
    """A tree's leaves under names such as "learner.params.value.params.Dense_0.bias"."""

    def array(leaf: Any) -> Any:
        if is_on_host(leaf):
            return leaf.store.array
        if not _is_key(leaf):
            return leaf
        if isinstance(leaf, jax.ShapeDtypeStruct):
            return jax.eval_shape(jax.random.key_data, leaf)
        return jax.random.key_data(leaf)

    leaves = jax.tree.leaves_with_path(tree, is_on_host)
    named = {jax.tree_util.keystr(path, simple=True, separator="."): x for path, x in leaves}
    if len(named) < len(leaves):
        raise ConfigError("two arrays of the state would have one name; take the dots out of keys")
    return {name: array(leaf) for name, leaf in named.items()}


def into_tree(like: Tree, arrays: Arrays) -> Tree:
    """The inverse of `by_name`. What `like` has on the host is filled in place."""

    def restored(leaf: Any, array: Any) -> Any:
        if is_on_host(leaf):
            np.copyto(leaf.store.array, array)
            return leaf
        if _is_key(leaf):
            return jax.random.wrap_key_data(array, dtype=leaf.dtype)
        return array

    leaves, structure = jax.tree.flatten(like, is_on_host)
    return jax.tree.unflatten(
        structure, map(restored, leaves, (arrays[name] for name in by_name(like)))
    )


class Unread(NamedTuple):
    """Stands in for a stored array that is empty, or too large to read at once."""

    outline: str
    name: str


def outline(arrays: Arrays) -> dict[str, str]:
    return {
        name: x.outline if isinstance(x, Unread) else f"{np.dtype(x.dtype).name}{list(x.shape)}"
        for name, x in arrays.items()
    }


def check_outline(arrays: Arrays, targets: Arrays, path: Path) -> None:
    stored, wanted = outline(arrays), outline(targets)
    for name in {**stored, **wanted}:
        if stored.get(name) != wanted.get(name):
            raise ConfigError(
                f"{path} does not fit: {name} is {stored.get(name, 'missing')} there and "
                f"{wanted.get(name, 'missing')} here"
            )


def _checksum(arrays: Arrays) -> int:
    total = 0
    for name in sorted(arrays):
        total = zlib.crc32(np.ravel(arrays[name]).view(np.uint8).data, total)
    return total


def load_orbax() -> Any:
    """Its import takes half a second, which a new run need not wait for."""
    return importlib.import_module("orbax.checkpoint")


def _checkpointer() -> Any:
    """One that does not wait for other processes."""
    ocp, own = load_orbax(), jax.process_index()
    alone = ocp.options.MultiprocessingOptions(primary_host=own, active_processes={own})
    handler = ocp.PyTreeCheckpointHandler(multiprocessing_options=alone)
    return ocp.Checkpointer(handler, multiprocessing_options=alone)


@contextlib.contextmanager
def _linked(targets: Mapping[str, Path]) -> Iterator[Path]:
    """A folder of links with a plain name. orbax takes a path with brackets for a pattern."""
    with tempfile.TemporaryDirectory(prefix="jaxrl-") as folder:
        for name, target in targets.items():
            Path(folder, name).symlink_to(target)
        yield Path(folder)


def _contents(path: Path) -> dict[str, Path]:
    """The files of a part, by the names that orbax reads."""
    found = {entry.name: entry for entry in path.iterdir()}
    if "manifest.ocdbt" not in found:
        # Version 0.1.0 gave orbax the real path. With brackets in it, orbax left the writing
        # process's store unmerged, and that store holds everything.
        found |= {entry.name: entry for entry in path.glob("ocdbt.process_*/*")}
    return found


def write(path: Path, arrays: Arrays) -> int:
    """Write NumPy arrays; returns the checksum that `read` needs."""
    arrays = {name: x for name, x in arrays.items() if x.size}  # orbax refuses empty ones
    path.parent.mkdir(parents=True, exist_ok=True)
    with _linked({"parent": path.parent}) as links, _checkpointer() as checkpointer:
        checkpointer.save(links / "parent" / path.name, arrays)
    return _checksum(arrays)


def read(path: Path, checksum: int) -> Arrays:
    ocp = load_orbax()
    try:
        with _linked(_contents(path)) as links, _checkpointer() as checkpointer:
            # Unless asked for an array, orbax gives a NumPy scalar back as a Python number.
            names = checkpointer.metadata(links).item_metadata.tree
            as_arrays = dict.fromkeys(names, ocp.RestoreArgs(restore_type=np.ndarray))
            arrays = checkpointer.restore(links, restore_args=as_arrays)
    except MemoryError:
        raise
    except Exception as error:  # orbax and tensorstore raise many kinds
        raise DamagedCheckpoint(f"{path} cannot be read: {str(error)[:120]!r}") from error
    if _checksum(arrays) != checksum:
        raise DamagedCheckpoint(f"{path} does not match its checksum")
    return arrays


def _pieces(array: Any, count: int) -> Iterator[tuple[int, int, int]]:
    """Axis, start and size of `count` pieces or fewer. Replay's frames are cut between slots."""
    axis = array.ndim - 2 if array.ndim > 2 else int(np.argmax(array.shape))
    size = -(-array.shape[axis] // count)
    for start in range(0, array.shape[axis], size):
        yield axis, start, min(size, array.shape[axis] - start)


def _region(axis: int, start: int, size: int) -> tuple[slice, ...]:
    return (*[slice(None)] * axis, slice(start, start + size))


def write_large(path: Path | None, array: Any) -> list[int | None]:
    """Returns each piece's checksum, or None for a piece of zeros, which is not written.

    In a cluster, the processes that do not write pass None, and hand over their shards.
    """
    checksums: list[int | None] = []
    for number, (axis, start, size) in enumerate(_pieces(array, -(-array.nbytes // PIECE_BYTES))):
        if isinstance(array, np.ndarray):
            piece = np.ravel(array[_region(axis, start, size)])
        else:
            piece = np.ravel(gathered(_cut(array, start, size, axis)))
        strands = {str(index): x for index, x in enumerate(np.array_split(piece, _STRANDS))}
        filled = piece.max() or piece.min()
        checksums.append(write(path / str(number), strands) if path and filled else None)
    return checksums


def read_large(path: Path, checksums: list[int | None], into: Any) -> Any:
    """Fill `into` in place; a JAX array is donated."""
    for number, (axis, start, size) in enumerate(_pieces(into, len(checksums))):
        shape = (*into.shape[:axis], size, *into.shape[axis + 1 :])
        if (checksum := checksums[number]) is None:
            piece = np.zeros(shape, into.dtype)
        else:
            strands = read(path / str(number), checksum)
            piece = np.concatenate([strands.pop(name) for name in sorted(strands)]).reshape(shape)
        if isinstance(into, np.ndarray):
            into[_region(axis, start, size)] = piece
        else:
            into = _paster(into.sharding)(into, piece, start, axis)
            into.block_until_ready()  # or pieces would pile up in the queue
    return into


_cut = jax.jit(lax.dynamic_slice_in_dim, static_argnums=(2, 3))


@functools.cache
def _paster(sharding: Any) -> Any:
    paste = lax.dynamic_update_slice_in_dim
    return jax.jit(paste, static_argnums=3, donate_argnums=0, out_shardings=sharding)
