"""score.json: how a sweep's run ended, so that it is not trained or evaluated again."""

import json
from typing import Any

from jaxrl.runs.job import Job
from jaxrl.runs.stopping import RULES
from jaxrl.runs.storage import atomic, series

_FILE = "score.json"


def _terms(job: Job, episodes: int) -> dict[str, Any]:
    """What the score holds for."""
    limits = {name: getattr(job.train.config, name) for name in (*RULES, "stop_episodes")}
    return limits | {"episodes": episodes, "checkpoint": series.newest_step(job.path)}


def write(job: Job, episodes: int, score: float | None, error: str | None = None) -> None:
    found = {"mean_return": score, "error": error, "terms": _terms(job, episodes)}
    atomic.write(job.path / _FILE, json.dumps(found).encode())


def read(job: Job, episodes: int) -> dict[str, Any] | None:
    try:
        found = json.loads((job.path / _FILE).read_bytes())
        return found if found["terms"] == _terms(job, episodes) else None
    except (FileNotFoundError, ValueError, KeyError, TypeError):
        return None  # it is found again from the checkpoint
