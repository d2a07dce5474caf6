"""Tuned configs, named agent-task.

Each agent has a file of them. Besides settings, a preset has a pass `mark` for its final policy,
perhaps a published `reference` score, and perhaps a `base` whose settings it starts from.
"""

import functools
import json
from pathlib import Path
from typing import Any, NamedTuple

from jaxrl.config import Config, as_config
from jaxrl.config.files import read_file
from jaxrl.errors import unknown

MEASURED = Path(__file__).with_name("measured.json")  # written by experiments/presets.py


class Card(NamedTuple):
    """All that is known of a preset."""

    settings: dict[str, Any]
    mark: float
    reference: tuple[float, str] | None  # a published score, and whose it is
    measured: dict[str, Any] | None  # each seed's score, the curve, the time and the hardware


@functools.cache
def cards() -> dict[str, Card]:
    found: dict[str, Card] = {}
    measured = json.loads(MEASURED.read_bytes())
    for path in sorted(MEASURED.parent.glob("*.yaml")):
        for name, own in read_file(path).items():
            base = found[own.pop("base")].settings if "base" in own else {"agent": path.stem}
            mark, reference = own.pop("mark"), own.pop("reference", None)
            found[name] = Card(base | own, mark, reference and tuple(reference), measured.get(name))
    return found


def names() -> list[str]:
    return list(cards())


def preset(name: str, /, **changes: Any) -> Config:
    """The preset `name`; `changes` take precedence."""
    if name.lower() not in cards():
        raise unknown("preset", name, names())
    return as_config(cards()[name.lower()].settings, **changes)
