"""Put off an import that a dependency makes and training never uses."""

import contextlib
import importlib
import importlib.util
import sys
import types
from collections.abc import Iterator
from typing import Any


class _StandIn(types.ModuleType):
    def __init__(self, name: str, group: list["_StandIn"]) -> None:
        super().__init__(name)
        self._group = group

    def __getattr__(self, attribute: str) -> Any:
        if attribute.startswith("__"):  # importing and introspection look for these
            raise AttributeError(attribute)
        _withdraw(self._group)
        return getattr(importlib.import_module(self.__name__), attribute)


def _withdraw(group: list[_StandIn]) -> None:
    for stand_in in group:
        if sys.modules.get(stand_in.__name__) is stand_in:
            del sys.modules[stand_in.__name__]


@contextlib.contextmanager
def deferred(*names: str) -> Iterator[None]:
    """Inside the block, importing one of these modules gives a stand-in that does so on first use.

    A package is named before its modules. One that is not installed still fails to import.
    """
    group: list[_StandIn] = []
    for name in names:
        package, _, own = name.rpartition(".")
        parent = sys.modules.get(package)
        if name not in sys.modules and (parent in group or _is_installed(name)):
            sys.modules[name] = stand_in = _StandIn(name, group)
            group.append(stand_in)
            if parent in group:
                setattr(parent, own, stand_in)
    try:
        yield
    finally:
        _withdraw(group)


def _is_installed(name: str) -> bool:
    try:
        return importlib.util.find_spec(name) is not None
    except ModuleNotFoundError:  # nor is its package
        return False
