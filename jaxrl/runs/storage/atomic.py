"""Writes that either happen whole or leave things as they were."""

import contextlib
import itertools
import os
import shutil
from collections.abc import Iterator
from pathlib import Path

PARTIAL = ".partial"


def _partial(path: Path) -> Path:
    return path.with_name(path.name + PARTIAL)


def _sync(path: Path) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


def _discard(path: Path) -> None:
    if path.is_dir():
        shutil.rmtree(path, ignore_errors=True)
    else:
        path.unlink(missing_ok=True)


def draft(path: Path) -> Path:
    """A free place beside `path` to build it in."""
    _discard(_partial(path))
    return _partial(path)


@contextlib.contextmanager
def dropped_on_error(path: Path) -> Iterator[None]:
    try:
        yield
    except BaseException:
        _discard(_partial(path))
        raise


def publish(path: Path) -> None:
    """Move the draft to `path`, once it would survive a power cut."""
    for item in (*_partial(path).rglob("*"), _partial(path)):
        _sync(item)
    _partial(path).replace(path)
    _sync(path.parent)


def write(path: Path, data: bytes) -> None:
    with dropped_on_error(path):
        draft(path).write_bytes(data)
        publish(path)


def remove(path: Path) -> None:
    _discard(path.rename(draft(path)))


def set_aside(path: Path, label: str) -> Path:
    """Rename `path` to the first of NAME.label-1, NAME.label-2, ... that is free."""
    names = (path.with_name(f"{path.name}.{label}-{number}") for number in itertools.count(1))
    return path.rename(next(name for name in names if not name.exists()))
