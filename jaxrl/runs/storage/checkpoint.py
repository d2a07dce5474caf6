"""One checkpoint: a folder that holds a whole state, and appears only when it is complete."""

import contextlib
import json
import os
import zlib
from collections.abc import Callable, Collection, Iterator
from pathlib import Path
from typing import Any

import jax
import numpy as np

from jaxrl.errors import CheckpointError, ConfigError, DamagedCheckpoint, unknown
from jaxrl.runners.devices import cluster
from jaxrl.runners.state import TrainState
from jaxrl.runs.storage import arrays, atomic, migration
from jaxrl.types import LearnerState, Schedules

_MANIFEST = "manifest.json"


@contextlib.contextmanager
def _saving(path: Path) -> Iterator[None]:
    try:
        with atomic.dropped_on_error(path):
            yield
    except Exception as error:
        raise CheckpointError(f"cannot save {path}: {str(error)[:200]}") from error


def begin_save(
    path: Path, state: TrainState, notes: dict[str, Any], best: LearnerState, writes: bool
) -> Callable[[], None]:
    """Do the part of a save that needs `state`, and return the rest, which any thread may run.

    Small arrays are copied. Large ones are written now, since a copy would double their memory.
    """
    named, items = (
        arrays.by_name(state),
        {"best": arrays.by_name({"learner": best})} if best is not None else {},
    )
    manifest: dict[str, Any] = {"format": migration.FORMAT, **notes}
    manifest["arrays"] = arrays.outline(named)
    with _saving(path) if writes else contextlib.nullcontext():
        if writes:
            folder = atomic.draft(path)
            folder.mkdir(parents=True)
        manifest["large"] = {}
        for name, array in named.items():
            item = "learner" if name.partition(".")[0] == "learner" else "rest"
            if item == "rest" and array.nbytes > arrays.PIECE_BYTES:
                place = folder / "large" / name if writes else None
                manifest["large"][name] = arrays.write_large(place, array)
            else:
                items.setdefault(item, {})[name] = cluster.gathered(array).copy()

    def finish() -> None:
        with _saving(path):
            manifest["items"] = {name: arrays.write(folder / name, x) for name, x in items.items()}
            (folder / _MANIFEST).write_bytes(_sealed(manifest))
            _read_back(folder)
            atomic.publish(path)

    return finish if writes else lambda: None


def _read_back(path: Path) -> None:
    """Read every part. Older checkpoints are deleted on the strength of this one."""
    manifest = read_manifest(path)
    for item, checksum in manifest["items"].items():
        arrays.read(path / item, checksum)
    for name, checksums in manifest["large"].items():
        for number, checksum in enumerate(checksums):
            if checksum is not None:
                arrays.read(path / "large" / name / str(number), checksum)


def _seal(manifest: dict[str, Any]) -> int:
    return zlib.crc32(json.dumps(manifest, sort_keys=True).encode())


def _sealed(manifest: dict[str, Any]) -> bytes:
    return json.dumps(manifest | {"checksum": _seal(manifest)}, indent=1).encode()


def mark_as_best(path: Path, best: dict[str, float] | None) -> None:
    """Note that a checkpoint's own policy is the best so far, as an evaluation has since found."""
    with _saving(path):
        atomic.write(
            path / _MANIFEST, _sealed(read_manifest(path) | {"best": best, "newest_is_best": True})
        )


def read_manifest(path: Path) -> dict[str, Any]:
    try:
        manifest = json.loads((path / _MANIFEST).read_bytes())
        intact = manifest.pop("checksum") == _seal(manifest)
    except (OSError, ValueError, KeyError, TypeError, AttributeError) as error:
        raise DamagedCheckpoint(f"{path / _MANIFEST} cannot be read: {error}") from error
    if not intact:
        raise DamagedCheckpoint(f"{path / _MANIFEST} does not match its checksum")
    migration.check_format(manifest["format"], path)
    return manifest


def read_learner(path: Path, wanted: Collection[str], best: bool = False) -> arrays.Arrays:
    """The learner's arrays by name. `wanted` are the names that the caller looks for."""
    manifest = read_manifest(path)
    item = "best" if best and not manifest.get("newest_is_best") else "learner"
    if item not in manifest["items"]:
        raise ConfigError(f"{path} has no best policy: no episode had been scored")
    stored = arrays.read(path / item, manifest["items"][item])
    return migration.upgrade_arrays(stored, manifest["format"], wanted)


def read_acting_learner(path: Path, like: LearnerState, best: bool) -> LearnerState:
    """The part of the learner that a policy needs. It reads nothing else."""
    if not jax.tree.leaves(like):
        return like
    targets = arrays.by_name(wanted := {"learner": like})
    stored = read_learner(path, targets, best)
    # A whole part may be left unread, such as the optimizer. A layer more is another network.
    parts = {tuple(name.split(".")[:3]) for name in targets}
    kept = {name: x for name, x in stored.items() if tuple(name.split(".")[:3]) in parts}
    arrays.check_outline(kept, targets, path)
    return arrays.into_tree(wanted, kept)["learner"]


def save_state(path: str | os.PathLike[str], state: TrainState) -> None:
    """Save a state, also a vmapped or pmapped one, to a new folder."""
    path = Path(path).resolve()
    if path.exists():
        raise ConfigError(f"{path} exists already; save each checkpoint to a new folder")
    shared = cluster.spans_processes(state.step.low)
    begin_save(path, state, {}, None, cluster.leads(shared))()
    if shared:
        cluster.any_process(True)  # nobody goes on before it is there


def restore_state(
    path: str | os.PathLike[str], like: TrainState, settings: str | None = None
) -> TrainState:
    """Load a checkpoint onto the devices of `like`, a state from `train.init`, which is donated.

    A state holds its numeric settings, such as `lr`. Where those of `like` differ, `settings` has
    to say which to go on with: "stored" or "new". Host environments cannot be saved: they start
    new episodes, on new seeds.
    """
    path = Path(path).resolve()
    if settings not in (None, "stored", "new"):
        raise unknown("choice of settings", settings, ("stored", "new"))
    if not path.is_dir():
        raise ConfigError(f"there is no checkpoint at {path}")
    manifest = read_manifest(path)
    stored: arrays.Arrays = {x: arrays.Unread(y, x) for x, y in manifest["arrays"].items()}
    for item in manifest["items"].keys() - {"best"}:
        stored |= arrays.read(path / item, manifest["items"][item])
    like = migration.as_stored(like, manifest["format"], stored)
    if settings is None:
        like = migration.with_stored_rate(like, manifest["format"], stored)
    stored = migration.upgrade_arrays(stored, manifest["format"], arrays.by_name(like))
    saved = {name: stored.pop(f"hparams.{name}", None) for name in like.hparams}
    schedules = _settings(path, saved, like, settings)
    if settings == "new":
        stored = {name: x for name, x in stored.items() if not name.startswith("hparams.")}
    like = like.replace(hparams={})
    targets = arrays.by_name(like)
    arrays.check_outline(stored, targets, path)

    def read(found: Any, target: Any) -> Any:
        if not isinstance(found, arrays.Unread):
            return cluster.spread(found, getattr(target, "sharding", None))
        if not target.size:
            return target
        return arrays.read_large(path / "large" / found.name, manifest["large"][found.name], target)

    loaded = {name: read(stored.pop(name), target) for name, target in targets.items()}
    state = arrays.into_tree(like, loaded).replace(hparams=schedules)
    return state if like.host is None else like.host.restart(state)


def _settings(path: Path, saved: Schedules, like: TrainState, choice: str | None) -> Schedules:
    """The numeric settings to go on with, placed like the rest, or `step` would compile twice."""
    new = jax.tree.map(cluster.gathered, like.hparams)
    for name, value in new.items():
        if choice is None and not np.array_equal(saved[name], value):
            there, here = (" ".join(str(x).split())[:80] for x in (saved[name], value))
            raise ConfigError(
                f"{name} is {there} in {path} and {here} here; pass settings='stored' or "
                "settings='new' to say which to go on with"
            )
    sharding = getattr(like.step.low, "sharding", None)
    return jax.tree.map(lambda x: cluster.spread(x, sharding), new if choice == "new" else saved)
