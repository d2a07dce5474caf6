"""Where actor threads and the learner meet during one chunk."""

import collections
import threading
import time
from collections.abc import Callable, Sequence
from typing import NamedTuple, Self

from jaxrl.errors import ActorTimeout
from jaxrl.types import Tree

_GRACE_SECONDS = 5  # for the others to finish their rollouts after one thread has failed


class Delivery(NamedTuple):
    actor: int
    lag: int  # updates between the actor's parameters and the learner's
    content: Tree


class Exchange:
    """Runs `work(actor, published)` in a thread per actor, `rollouts` times in all.

    Whoever is free takes the next rollout, so a slow actor takes fewer. An actor waits while its
    last result is still queued, which bounds the queue, or with `wait_for_update` until the
    learner has published what came of it.
    """

    def __init__(
        self,
        work: Callable[[int, Tree], Tree],
        actors: Sequence[int],
        rollouts: int,
        published: Tree,
        timeout: float,
        wait_for_update: bool,
    ) -> None:
        self._work, self._timeout, self._wait_for_update = work, timeout, wait_for_update
        # Each thread has its own condition. Waking them all costs more than a small rollout does.
        self._lock = threading.Lock()
        self._arrived = threading.Condition(self._lock)
        self._released = {actor: threading.Condition(self._lock) for actor in actors}
        self._left, self._published, self._version = rollouts, published, 0
        self._queue: collections.deque[Delivery] = collections.deque()
        self._taken: list[int] = []  # who wait for what the learner makes of their results
        self._busy_since: dict[int, float] = {}
        self._error: BaseException | None = None
        self._threads = {
            a: threading.Thread(target=self._act, args=(a,), name=f"jaxrl-actor-{a}", daemon=True)
            for a in actors
        }

    def take(self, count: int) -> list[Delivery]:
        """The next results, in order of arrival. Raises what an actor raised."""
        found: list[Delivery] = []
        with self._lock:
            while len(found) < count:
                self._check()
                if not self._queue:
                    self._arrived.wait(min(1, self._timeout / 4))
                    continue
                actor, version, content = self._queue.popleft()
                found.append(Delivery(actor, self._version - version, content))
                if self._wait_for_update:
                    self._taken.append(actor)
                else:
                    self._released[actor].notify()
        return found

    def publish(self, published: Tree, updated: bool) -> None:
        """What rollouts start from, now that the learner is done with what it took."""
        with self._lock:
            self._published, self._version = published, self._version + updated
            while self._taken:
                self._released[self._taken.pop()].notify()

    @property
    def stuck(self) -> list[int]:
        """The actors that are still running."""
        return [actor for actor, thread in self._threads.items() if thread.is_alive()]

    def _check(self) -> None:
        if self._error is not None:
            raise self._error
        for actor, since in self._busy_since.items():
            if time.monotonic() - since > self._timeout:
                raise ActorTimeout(
                    f"actor {actor} has not finished a rollout in actor_timeout={self._timeout:g} s"
                )

    def _may_go_on(self, actor: int) -> bool:
        queued = any(delivery.actor == actor for delivery in self._queue)
        return not self._left or not (queued or actor in self._taken)

    def _act(self, actor: int) -> None:
        try:
            while True:
                with self._lock:
                    self._released[actor].wait_for(lambda: self._may_go_on(actor))
                    if not self._left:
                        return
                    self._left -= 1
                    self._busy_since[actor] = time.monotonic()
                    published, version = self._published, self._version
                content = self._work(actor, published)
                with self._lock:
                    del self._busy_since[actor]
                    self._queue.append(Delivery(actor, version, content))
                    self._arrived.notify()
        except BaseException as error:
            with self._lock:
                self._error = self._error or error
            self._end()

    def _end(self) -> None:
        with self._lock:
            self._left = 0
            for condition in (self._arrived, *self._released.values()):
                condition.notify()

    def __enter__(self) -> Self:
        for thread in self._threads.values():
            thread.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._end()
        deadline = time.monotonic() + _GRACE_SECONDS
        for thread in self._threads.values():
            thread.join(max(0, deadline - time.monotonic()))
