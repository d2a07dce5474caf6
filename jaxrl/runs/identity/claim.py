"""A config's claim on a run directory: it is that run, and no other process is training it."""

import contextlib
from collections.abc import Iterator
from pathlib import Path

from jaxrl.config import AGENTS, Config
from jaxrl.config.files import plain, to_dict
from jaxrl.envs.gymnasium_pool import own_registration
from jaxrl.errors import ConfigError
from jaxrl.runners.state import TrainState
from jaxrl.runs.fine_tuning import weights_fingerprint, with_init_from
from jaxrl.runs.identity import fingerprint
from jaxrl.runs.identity.fingerprint import Fingerprint
from jaxrl.runs.identity.settings import another_run, continued
from jaxrl.runs.identity.zero_rate import refuse_spent_optimizer
from jaxrl.runs.programs import Programs
from jaxrl.runs.storage import directory, score, series


class Claim:
    """Making one checks the config against the directory, and changes nothing there.

    Attributes:
        train: The config's training, with what the directory's first start decided.
    """

    def __init__(self, given: Config, path: Path, programs: Programs, same_code: bool) -> None:
        self._given, self._path, self._programs, self._same_code = given, path, programs, same_code
        # Taken once, before any run of a sweep has trained. Making an environment may change it.
        before = fingerprint_of(given)
        self._recognize()
        self._objects = fingerprint.steady(self._fingerprint(), before)
        self._check_objects()
        if not series.checkpoints(path):  # a resume does not need the run that it began from
            with_init_from(self.train)

    @contextlib.contextmanager
    def locked(self) -> Iterator[None]:
        placement = self.train.placement
        with directory.locked(self._path) if placement.leads else contextlib.nullcontext():
            placement.check_alike(to_dict(self.train.config), "config")
            self._recognize()  # another process may have used the directory meanwhile
            self._check_objects()
            yield

    def start(self, state: TrainState) -> None:
        """Record in the directory that the run goes on from `state`."""
        step, placement = int(state.step), self.train.placement
        placement.check_alike(step, f"{self._path}, on a shared file system")
        if self._earlier and self._earlier["config"]["total_steps"] <= step:
            refuse_spent_optimizer(self._path, self.train, state)
        if placement.leads:
            self._write_record()
            series.set_aside_after(self._path, step)

    def forget_what_changed(self) -> None:
        """What the run itself has changed, such as a counter in a closure, is no setting."""
        steady = fingerprint.steady(self._objects, self._fingerprint())
        if steady != self._objects and self.train.placement.leads:
            self._objects = steady
            self._write_record()

    def _recognize(self) -> None:
        self._earlier = directory.read_record(self._path)
        self.train = continued(self._path, self._earlier, self._given, self._programs)

    def _fingerprint(self) -> Fingerprint:
        config = self.train.config
        return fingerprint_of(config, self.train.source.name) | weights_fingerprint(config)

    def _check_objects(self) -> None:
        """Refuse changed objects. Until a run has a result, its code may be mended freely."""
        path, record = self._path, self._earlier
        if self._same_code or not record or not (series.checkpoints(path) or score.diverged(path)):
            return
        if changes := fingerprint.differences(record.get("objects", {}), self._objects):
            raise ConfigError(
                f"{another_run(path, changes)} If that does not change the experiment, pass "
                "same_code=True or --same-code; otherwise choose another run directory."
            )

    def _write_record(self) -> None:
        directory.write_record(self._path, self.train, self._given, self._objects, self._earlier)


def fingerprint_of(config: Config, source_name: str = "") -> Fingerprint:
    """Of the parts of a run that its stored settings can only name."""
    given = {name: getattr(config, name) for name in config.fields() if name != "env_kwargs"}
    back_end, _, name = source_name.partition(":")
    if back_end == "gymnasium" and isinstance(config.env, str):
        given["env"] = own_registration(name)
    if (entry := AGENTS.get(config.agent)) and entry.module:
        given["agent"] = entry.make
    given |= {f"env_kwargs.{name}": x for name, x in config.env_kwargs.items()}
    # An environment's option may name a file, whose contents count too.
    own = {name: x for name, x in given.items() if "<" in str(plain(x)) or "." in name}
    return fingerprint.fingerprint(own)
