"""score.json: a run's final score or its divergence, so that a sweep does not train it again."""

import json
from pathlib import Path
from typing import Any

from jaxrl.config import Config
from jaxrl.runs.storage import atomic, series

_FILE = "score.json"
_LIMITS = ("total_steps", "stop_seconds", "stop_return", "stop_episodes")


def _terms(run_dir: Path, config: Config, episodes: int | None) -> dict[str, Any]:
    """What the score holds for. A divergence, without `episodes`, holds for any evaluation."""
    terms = {name: getattr(config, name) for name in _LIMITS}
    terms["checkpoint"] = series.newest_step(run_dir)
    return terms | (
        {"episodes": episodes, "eval_max_steps": config.eval_max_steps} if episodes else {}
    )


def write(run_dir: Path, config: Config, episodes: int | None, **found: Any) -> None:
    found = {"mean_return": None, "error": None, "terms": _terms(run_dir, config, episodes)} | found
    atomic.write(run_dir / _FILE, json.dumps(found).encode())


def _stored(run_dir: Path) -> dict[str, Any] | None:
    """The file's contents, unless the run has gone on since."""
    try:
        found = json.loads((run_dir / _FILE).read_bytes())
        return found if found["terms"]["checkpoint"] == series.newest_step(run_dir) else None
    except (FileNotFoundError, ValueError, KeyError, TypeError):
        return None  # it is found again from the checkpoint


def read(run_dir: Path, config: Config, episodes: int) -> dict[str, Any] | None:
    if (found := _stored(run_dir)) is None:
        return None
    terms = _terms(run_dir, config, None if found.get("error") else episodes)
    return found if all(found["terms"].get(name) == x for name, x in terms.items()) else None


def diverged(run_dir: Path) -> bool:
    return bool((_stored(run_dir) or {}).get("error"))
