"""How a setting is declared and checked."""

import dataclasses
import functools
import reprlib
from collections.abc import Iterable, Mapping
from typing import Any, Self

import pydantic

from jaxrl.errors import ConfigError, NoEffect, unknown

AUTO = "auto"


def setting(
    default: Any, doc: str, *, traced: bool = False, free: bool = False, **by_trait: Any
) -> Any:
    """Declare a setting.

    Args:
        default: The value when none is given and no entry of `by_trait` applies.
        doc: One sentence for `--help` and the manual.
        traced: It is a number in the state, so `train(key, {name: value})` can override it.
        free: It does not bear on what is learned.
        by_trait: Defaults for environments with a trait of `EnvSpec.traits`. With any, the
            setting reads "auto" until the config meets its environment.
    """
    metadata = {"doc": doc, "traced": traced, "free": free, "default": default, "traits": by_trait}
    return dataclasses.field(default=AUTO if by_trait else default, metadata=metadata)


def inherited(parent: Any, name: str, default: Any, **by_trait: Any) -> Any:
    """A setting of `parent`, with other defaults."""
    given = parent.fields()[name].metadata
    return setting(default, given["doc"], traced=given["traced"], free=given["free"], **by_trait)


_adapter = functools.cache(pydantic.TypeAdapter)


def validated(name: str, kind: Any, value: Any) -> Any:
    """`value` in the normal form of a type, or an error that calls it `name`."""
    try:
        return _adapter(kind).validate_python(value)
    except pydantic.ValidationError as error:
        reason = error.errors()[0]["msg"].removeprefix("Value error, ").removeprefix("Input ")
        joint = " " if reason.startswith("should") else ": "
        raise ConfigError(f"{name}{joint}{reason}, got {reprlib.repr(value)}") from None


@dataclasses.dataclass(frozen=True, kw_only=True)
class Settings:
    """A frozen dataclass that checks and normalizes each field against its annotation."""

    def __new__(cls, *unnamed: Any, **given: Any) -> Self:
        if unnamed:
            raise ConfigError(f"{cls.__name__} takes settings by name, as in env='CartPole-v1'")
        for name in given:
            if name not in cls.fields():
                raise unknown(f"{cls.__name__} setting", name, cls.fields())
        return super().__new__(cls)

    def __post_init__(self) -> None:
        for name in self.fields():
            object.__setattr__(self, name, self.checked(name, getattr(self, name)))

    @classmethod
    def fields(cls) -> dict[str, dataclasses.Field[Any]]:
        return {field.name: field for field in dataclasses.fields(cls)}

    @classmethod
    def checked(cls, name: str, value: Any) -> Any:
        """`value` in the normal form of setting `name`."""
        if cls.fields()[name].default == AUTO and isinstance(value, str) and value.lower() == AUTO:
            return AUTO
        return validated(name, cls.fields()[name].type, value)

    def replace(self, **changes: Any) -> Self:
        return self.changed({name: getattr(self, name) for name in self.fields()}, changes)

    @classmethod
    def changed(cls, settings: Mapping[str, Any], changes: Mapping[str, Any]) -> Self:
        """`settings` with `changes`. What those leave without a use goes back to its default, so
        that one part of a preset can be switched off.
        """
        outdated = cls.outdated(settings, changes)
        kept = {name: x for name, x in settings.items() if name not in outdated}
        while True:
            try:
                return cls(**{**kept, **changes})
            except NoEffect as error:
                if error.name in changes or not cls._is_sound(settings):
                    raise
                del kept[error.name]

    @classmethod
    def outdated(cls, settings: Mapping[str, Any], changes: Mapping[str, Any]) -> list[str]:
        """Settings that `changes` take the ground from, though they would still have an effect."""
        return []

    @classmethod
    def _is_sound(cls, settings: Mapping[str, Any]) -> bool:
        """Only then is it certain that a change is what left a setting unused."""
        try:
            cls(**settings)
        except ConfigError:
            return False
        return True

    def is_auto(self, name: str) -> bool:
        value = getattr(self, name)
        return isinstance(value, str) and value == AUTO

    def marked(self, mark: str) -> dict[str, Any]:
        """The settings declared as "traced" or "free", with their values."""
        return {n: getattr(self, n) for n, field in self.fields().items() if field.metadata[mark]}

    def with_defaults(self, traits: Iterable[str]) -> Self:
        """Fill in each "auto" whose default depends on the environment's traits."""
        chosen = {}
        for name, field in self.fields().items():
            table: Mapping[str, Any] = field.metadata["traits"]
            if table and self.is_auto(name):
                matches = (table[trait] for trait in traits if trait in table)
                chosen[name] = next(matches, field.metadata["default"])
        return self.replace(**chosen)

    def refuse_unused(self, reason: str, *names: str) -> None:
        """Refuse settings that were moved from their default where they would have no effect."""
        for name in names:
            if getattr(self, name) not in (self.fields()[name].default, None):
                raise NoEffect(name, reason)
