"""The entries of an environment's info that the setting `info_metrics` names."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from jaxrl.errors import ConfigError, unknown


def _entries(info: Any, prefix: str = "") -> Iterator[tuple[str, Any]]:
    """An entry inside a nested dict is named by its path, as in "episode/distance"."""
    for key, value in info.items() if isinstance(info, Mapping) else ():
        if isinstance(value, Mapping):
            yield from _entries(value, f"{prefix}{key}/")
        else:
            yield f"{prefix}{key}", value


def picked(info: Any, names: Sequence[str], shape: tuple[int, ...], xp: Any) -> dict[str, Any]:
    """The named entries as float32 of `shape`. `xp` is NumPy or JAX's."""
    found = dict(_entries(info)) if names else {}
    for name in names:
        if name not in found:
            error = unknown("entry", name, (x for x in found if not x.startswith("_")))
            raise ConfigError(f"info_metrics reads the info of an episode's last step: {error}")
        value = found[name] if hasattr(found[name], "dtype") else np.asarray(found[name])
        if getattr(value.dtype, "kind", "") not in ("b", "i", "u", "f", "V") or (
            value.size != np.prod(shape)
        ):
            raise ConfigError(
                f"info_metrics needs one number from each environment, but {name!r} is "
                f"{value.dtype}{list(value.shape[len(shape) :])}"
            )
    return {name: xp.asarray(found[name], np.float32).reshape(shape) for name in names}
