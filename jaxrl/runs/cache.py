"""JAX's persistent compilation cache, set up for short commands."""

import os
import warnings
from pathlib import Path

import jax
from jax._src.compilation_cache import decompress_executable

MAX_BYTES = 2**30


def cache_compilations() -> None:
    """Keep compiled programs in ~/.cache/jaxrl, the least recently used dropped past 1 GiB.

    Call it before anything compiles. It leaves a cache alone that you have set up or turned off.
    """
    chosen = jax.config.values
    if chosen["jax_compilation_cache_dir"] or not chosen["jax_enable_compilation_cache"]:
        return
    folder = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "jaxrl")
    try:
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)  # what lies there gets executed
        _drop_damaged(folder)
    except OSError as error:
        warnings.warn(f"compiling without a cache: {error}", stacklevel=2)
        return
    jax.config.update("jax_compilation_cache_dir", str(folder))
    jax.config.update("jax_compilation_cache_max_size", MAX_BYTES)
    jax.config.update("jax_persistent_cache_min_compile_time_secs", 0)


def _drop_damaged(folder: Path) -> None:
    """A kill can cut an entry short, and JAX never replaces one. Each is checked once."""
    stamp = folder / ".checked"
    since = stamp.stat().st_mtime_ns if stamp.exists() else 0
    stamp.touch()
    for entry in folder.glob("*-cache"):
        try:
            if entry.stat().st_mtime_ns >= since:
                decompress_executable(entry.read_bytes())
        except Exception:  # each compression library has an error of its own
            entry.unlink(missing_ok=True)
