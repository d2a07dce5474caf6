"""score.json: how a sweep's run ended, so that it is not trained or evaluated again."""

import json
from typing import Any

from jaxrl.runs.job import Job
from jaxrl.runs.storage import atomic, series

_FILE = "score.json"


def _terms(job: Job, episodes: int) -> dict[str, Any]:
    """What the score holds for."""
    limits = ("total_steps", "stop_return", "stop_episodes", "stop_seconds")
    saved = [path.name for path in series.checkpoints(job.path)[:1]]
    return {x: getattr(job.train.config, x) for x in limits} | {"episodes": episodes, "of": saved}


def write(job: Job, episodes: int, score: float | None, error: str | None = None) -> None:
    found = {"mean_return": score, "error": error, "terms": _terms(job, episodes)}
    atomic.write(job.path / _FILE, json.dumps(found).encode())


def read(job: Job, episodes: int) -> dict[str, Any] | None:
    try:
        found = json.loads((job.path / _FILE).read_bytes())
        return found if found["terms"] == _terms(job, episodes) else None
    except (FileNotFoundError, ValueError, KeyError, TypeError):
        return None  # it is found again from the checkpoint
