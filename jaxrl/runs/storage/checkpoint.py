"""One checkpoint: a folder that holds a whole state, and appears only when it is complete."""

import contextlib
import json
import os
import zlib
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np

from jaxrl.agents import own_loss
from jaxrl.errors import CheckpointError, ConfigError, DamagedCheckpoint
from jaxrl.runners import cluster
from jaxrl.runners.state import TrainState
from jaxrl.runs.storage import arrays, atomic

FORMAT = 1
_MANIFEST = "manifest.json"
_FRAMES = "memory.frames"


def check_format(stored: Any, path: Path) -> None:
    if stored != FORMAT:
        raise ConfigError(
            f"{path} has format {stored!r}, and this jaxrl reads {FORMAT}; upgrade it"
        )


def _host_frames(state: TrainState) -> np.ndarray | None:
    return None if state.host is None else state.host.agent.host_frames


def _named(state: TrainState) -> arrays.Arrays:
    """All that is saved. Frames in host memory take the place of their token."""
    frames = _host_frames(state)
    return arrays.by_name(state) | ({} if frames is None else {_FRAMES: frames})


@contextlib.contextmanager
def _saving(path: Path) -> Iterator[None]:
    try:
        with atomic.dropped_on_error(path):
            yield
    except Exception as error:
        raise CheckpointError(f"cannot save {path}: {str(error)[:200]}") from error


def begin_save(
    path: Path, state: TrainState, notes: dict[str, Any], best: Any, writes: bool
) -> Callable[[], None]:
    """Do the part of a save that needs `state`, and return the rest, which any thread may run.

    Small arrays are copied. Large ones are written now, since a copy would double their memory.
    """
    named, items = _named(state), {"best": arrays.by_name(best)} if best else {}
    manifest: dict[str, Any] = {"format": FORMAT, **notes, "arrays": arrays.outline(named)}
    with _saving(path) if writes else contextlib.nullcontext():
        if writes:
            folder = atomic.draft(path)
            folder.mkdir(parents=True)
        manifest["large"] = {}
        for name, array in named.items():
            item = "learner" if name.startswith("learner.") else "rest"
            if item == "rest" and array.nbytes > arrays.PIECE_BYTES:
                place = folder / "large" / name if writes else None
                manifest["large"][name] = arrays.write_large(place, array)
            else:
                items.setdefault(item, {})[name] = cluster.gathered(array).copy()

    def finish() -> None:
        with _saving(path):
            manifest["items"] = {name: arrays.write(folder / name, x) for name, x in items.items()}
            sealed = manifest | {"checksum": _seal(manifest)}
            (folder / _MANIFEST).write_text(json.dumps(sealed, indent=1), encoding="utf-8")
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


def read_manifest(path: Path) -> dict[str, Any]:
    try:
        manifest = json.loads((path / _MANIFEST).read_bytes())
        intact = manifest.pop("checksum") == _seal(manifest)
    except (OSError, ValueError, KeyError, TypeError, AttributeError) as error:
        raise DamagedCheckpoint(f"{path / _MANIFEST} cannot be read: {error}") from error
    if not intact:
        raise DamagedCheckpoint(f"{path / _MANIFEST} does not match its checksum")
    check_format(manifest["format"], path)
    return manifest


def read_acting_learner(path: Path, like: Any, best: bool) -> Any:
    """The part of the learner that a policy needs. It reads nothing else."""
    item, items = "best" if best else "learner", read_manifest(path)["items"]
    if item not in items:
        raise ConfigError(f"{path} has no best policy: no episode had been scored")
    stored = arrays.read(path / item, items[item])
    stored = {name.removeprefix("learner."): x for name, x in stored.items()}
    wanted = arrays.by_name(like)
    network = {name for name in stored if name.startswith("params.")}
    network -= {name for name in network if name.startswith(f"params.{own_loss.PARAMS}.")}
    kept = {name: x for name, x in stored.items() if name in wanted or name in network}
    arrays.check_outline(arrays.outline(kept), wanted, path)
    return arrays.into_tree(like, kept)


def save_state(path: str | os.PathLike[str], state: TrainState) -> None:
    """Save a state, also a vmapped or pmapped one, to a new folder."""
    path = Path(path).resolve()
    if path.exists():
        raise ConfigError(f"{path} exists already; save each checkpoint to a new folder")
    shared = cluster.spans_processes(state.step.low)
    begin_save(path, state, {}, None, cluster.leads(shared))()
    if shared:
        cluster.any_process(True)  # nobody goes on before it is there


def restore_state(path: str | os.PathLike[str], like: TrainState) -> TrainState:
    """Load a checkpoint onto the devices of `like`, a state from `train.init`, which is donated.

    Host environments cannot be saved: they start new episodes, on new seeds.
    """
    path = Path(path).resolve()
    if not path.is_dir():
        raise ConfigError(f"there is no checkpoint at {path}")
    manifest, targets = read_manifest(path), _named(like)
    arrays.check_outline(manifest["arrays"], targets, path)
    stored: arrays.Arrays = {}
    for item in ("learner", "rest"):
        stored |= arrays.read(path / item, manifest["items"][item])

    def read(name: str, target: Any) -> Any:
        if name in manifest["large"]:
            return arrays.read_large(path / "large" / name, manifest["large"][name], target)
        sharding = getattr(target, "sharding", None)
        return cluster.spread(stored.pop(name), sharding) if target.size else target

    loaded = {name: read(name, target) for name, target in targets.items()}
    if (frames := _host_frames(like)) is not None:
        np.copyto(frames, loaded[_FRAMES])
        loaded[_FRAMES] = like.memory.frames
    state = arrays.into_tree(like, loaded)
    return state if like.host is None else like.host.restart(state)
