"""Compile the programs of a run for H100s, and report what they would execute."""

import collections
import math
import time
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import jax
import numpy as np
from jax.sharding import Mesh, NamedSharding, PartitionSpec, SingleDeviceSharding

from benchmark import h100, peers, rows, schedule
from jaxrl.config import Config
from jaxrl.errors import ConfigError, unknown
from jaxrl.runners.devices.placement import Placement, abstract
from jaxrl.runners.make import train_on
from jaxrl.runners.train import Train

RARE = 32  # steps; a kind of wait that comes no more often is listed, but not counted
LARGE = 10**6  # bytes of a copy


class Program:
    """One compiled program. A call of it makes `updates` updates of `length` steps each."""

    def __init__(self, lowered: jax.stages.Lowered, updates: int, length: int) -> None:
        began = time.perf_counter()
        self._compiled = lowered.compile()
        self.seconds = time.perf_counter() - began
        self.text, self._updates, self._length = self._compiled.as_text(), updates, length
        # The counts are those of a whole chunk. Only a run's last chunk has a remainder.
        turns = {"updates": updates, "updates/blocks": 1, "updates/remainder": 0}
        self._events = schedule.events(self.text, turns)

    def figures(self) -> dict[str, Any]:
        """Counts are for one update, and sizes are bytes on one device."""
        waits: dict[str, float] = collections.defaultdict(float)
        for event in self._of("wait"):
            waits[event.what] += event.times / self._updates
        kernels, memory = self._of("kernel", "copy"), self._compiled.memory_analysis()
        frequent = sum(x for x in waits.values() if x * RARE > self._length)
        return {
            "name": self.text.split(maxsplit=2)[1].strip(","),
            "steps": self._length,
            "waits_per_step": frequent / self._length,
            "waits": waits,
            "kernels": sum(x.times for x in kernels) / self._updates,
            "overlapped": schedule.overlapped(self._events) / self._updates,
            "large_copies": self._by_size(
                [x for x in kernels if x.kind == "copy" and x.bytes >= LARGE]
            ),
            "collectives": self._by_size(self._of("collective")),
            **self._inputs(),
            "peak": memory.argument_size_in_bytes
            + memory.output_size_in_bytes
            - memory.alias_size_in_bytes
            + memory.temp_size_in_bytes,
            "seconds": self.seconds,
        }

    def describe(self) -> str:
        found, length = self.figures(), self._length
        waits = ", ".join(f"{what} {count:.3g}" for what, count in found["waits"].items())
        lines = [
            f"{found['name']}, with {length} step{'s' * (length > 1)} for each update",
            f"host waits: {found['waits_per_step']:.3g} for each step, not counting those that "
            f"come once in {RARE} or less often",
            f"  for each update: {waits or 'none'}",
            f"kernels: {found['kernels'] / length:,.1f} for each step, and {found['kernels']:,.0f} "
            f"for each update, of which {found['overlapped']:,.0f} run while a pool steps",
        ]
        for name in ("large_copies", "collectives"):
            lines.append(
                f"{name.replace('_', ' ')} for each update:{'' if found[name] else ' none'}"
            )
            lines += [f"  {times:.3g} x {what} of {_size(n)}" for what, n, times in found[name]]
        if found["split"]:
            lines.append(
                f"each device holds {_size(found['share'])} of {_size(found['split'])} that are "
                f"split, and all of {_size(found['whole'])}"
            )
        lines.append(f"peak memory: {_size(found['peak'])} on each device")
        return "\n".join([*lines, f"compiled in {self.seconds:.1f} s, without autotuning"])

    def _of(self, *kinds: str) -> list[schedule.Event]:
        return [event for event in self._events if event.kind in kinds]

    def _by_size(self, events: Sequence[schedule.Event]) -> list[tuple[str, int, float]]:
        times: dict[tuple[str, int], float] = collections.defaultdict(float)
        for event in events:
            times[event.what, event.bytes] += event.times / self._updates
        return sorted(((*kind, count) for kind, count in times.items()), key=lambda x: -x[1])

    def _inputs(self) -> dict[str, int]:
        """Bytes of the inputs that each device holds whole, of the others, and of its share."""
        sizes = dict.fromkeys(("whole", "split", "share"), 0)

        def add(x: Any, sharding: Any) -> None:
            if sharding is None:  # the program does not use this input
                return
            shapes = x.shape, sharding.shard_shape(x.shape)
            total, own = (math.prod(shape) * x.dtype.itemsize for shape in shapes)
            if own == total:
                sizes["whole"] += total
            else:
                sizes["split"] += total
                sizes["share"] += own

        jax.tree.map(add, self._compiled.args_info, self._compiled.input_shardings)
        return sizes


def ours(config: Config, pmap: str | None = None) -> list[Program]:
    """The programs of `train.step`, on `config.devices` H100s."""
    found = h100.devices(config.devices + vars(config).get("actor_devices", 0))
    if pmap:
        config = config.replace(devices=1)
    train = train_on(config, Placement(config, "d" if pmap == "learner" else None, found))
    runner = train.runner
    if runner.calls_back:
        raise ConfigError("a program that calls Python cannot be compiled without its device")
    lowered = [_pmapped(train, found)] if pmap else runner.lower(runner.abstract_state())
    updates = 1 if len(lowered) > 1 else train.updates_per_chunk  # Python loops over several
    return [Program(x, updates, train.config.rollout_length) for x in lowered]


def _pmapped(train: Train, found: Sequence[Any]) -> jax.stages.Lowered:
    each = NamedSharding(Mesh(np.array(found), ("d",)), PartitionSpec("d"))
    keys = abstract(jax.random.split(jax.random.key(0), len(found)), each)
    state = abstract(jax.eval_shape(jax.pmap(train.init, "d", devices=found), keys), each)
    return jax.pmap(train.step, "d", devices=found, donate_argnums=0).lower(state)


def rejax(settings: Mapping[str, Any], updates: int, length: int) -> Program:
    steps = updates * length * settings["num_envs"]
    agent = peers.rejax_agent(steps, **settings)
    state = jax.eval_shape(agent.init_state, jax.random.key(0))
    advance = jax.jit(peers.rejax_advance(agent), donate_argnums=0)
    state = abstract(state, SingleDeviceSharding(h100.devices(1)[0]))
    return Program(advance.lower(state), updates, length)


def beside_rejax(wanted: Sequence[str]) -> Iterator[str]:
    """The lines of a Markdown table."""
    h100.devices(1)
    known = {name.split()[0] for name in rows.SMALL_NETWORKS}
    chosen = {name.upper() for name in wanted} or known
    for name in chosen - known:
        raise unknown("row", name, known)
    yield "| Row | Work | Kernels | Ratio | Host waits | Compiling, s |"
    yield "|---" * 6 + "|"
    for name, work in rows.SMALL_NETWORKS.items():
        row, what = name.split(maxsplit=1)
        if row in chosen:
            config = work.config.replace(
                total_steps=10**9, log_every=100 * work.config.rollout_size
            )
            both = ours(config)[0], rejax(work.rejax, 100, config.rollout_length)
            a, b = (program.figures() for program in both)
            waits = ", ".join(f"{sum(x['waits'].values()):.0f}" for x in (a, b))
            yield (
                f"| {row} | {what} | {a['kernels']:,.0f}, {b['kernels']:,.0f} | "
                f"{a['kernels'] / b['kernels']:.2f} | {waits} | "
                f"{a['seconds']:.1f}, {b['seconds']:.1f} |"
            )


def _size(count: int) -> str:
    unit = min(3, (len(str(count)) - 1) // 3)
    return f"{count / 1000**unit:.3g} {('B', 'kB', 'MB', 'GB')[unit]}"
