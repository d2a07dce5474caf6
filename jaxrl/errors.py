"""The errors that jaxrl raises on purpose."""

import difflib
from collections.abc import Iterable


class ConfigError(ValueError):
    """A mistake in what was asked for. The message names the cause in a line or two."""


class NoEffect(ConfigError):
    """A setting was given that the other settings leave unused."""

    def __init__(self, name: str, reason: str) -> None:
        super().__init__(name, reason)
        self.name = name

    def __str__(self) -> str:
        return " has no effect ".join(self.args)


class NoPicture(ConfigError):
    """An environment has nothing to make a video of."""


def unknown(what: str, name: object, choices: Iterable[str]) -> ConfigError:
    """The error for a name that is not among `choices`. It offers a near one, or all of a few."""
    by_lowercase = {choice.lower(): choice for choice in reversed(list(choices))}
    text, hint = str(name)[:80], ""
    if near := difflib.get_close_matches(text.lower(), by_lowercase, n=1, cutoff=0.65):
        hint = f"; the nearest is {by_lowercase[near[0]]!r}"
    elif 0 < len(by_lowercase) <= 12:
        hint = f"; choose from {', '.join(sorted(by_lowercase.values()))}"
    return ConfigError(f"unknown {what} {text!r}{hint}")


class RunError(RuntimeError):
    """A run cannot go on, through no mistake in its config."""


class NonFiniteError(RunError):
    """An observation, a reward, the loss or a parameter became NaN or infinite."""


class ActorTimeout(RunError):
    """An asynchronous actor has hung."""


class CheckpointError(RunError):
    """A run directory could not be written or read."""


class DamagedCheckpoint(CheckpointError):
    """One checkpoint's files are not as they were written."""
