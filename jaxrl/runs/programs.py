"""Compiled programs, shared by the runs that differ only in their seeds and numbers."""

import threading
from typing import Any

from jaxrl.config import Config
from jaxrl.runners.make import make_train
from jaxrl.runners.train import Train
from jaxrl.runs.evaluation import Evaluator

_ENV_SETTINGS = ("agent", "env", "env_kwargs", "image_size")


class Programs:
    def __init__(self) -> None:
        self._trains: list[Train] = []
        self._evaluators: dict[Any, Evaluator] = {}
        self._lock, self.compiling = threading.Lock(), threading.Lock()

    def train(self, config: Config) -> Train:
        """Those that share their programs also share their `source`."""
        with self._lock:
            for known in self._trains:
                alike = all(getattr(config, x) == getattr(known.config, x) for x in _ENV_SETTINGS)
                if alike and (variant := known.variant(config)):
                    return variant
            self._trains.append(make_train(config))
            return self._trains[-1]

    def evaluator(self, train: Train, episodes: int) -> Evaluator:
        with self._lock:
            if (key := (id(train.source), episodes)) not in self._evaluators:
                self._evaluators[key] = Evaluator(train.agent, train.source, episodes)
            return self._evaluators[key]
