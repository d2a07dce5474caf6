"""Count what a GPU would execute, from the text of XLA's scheduled program."""

import math
import re
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

_HEADER = re.compile(r"(ENTRY )?%(\S+) \(.*\{$")
_INSTRUCTION = re.compile(r"\s+(?:ROOT )?%\S+ = (.*?) ([a-z-]+)\(")
_ARRAY = re.compile(r"([a-z]+)(\d*)\w*\[([\d,]*)\]")
_COLLECTIVE = re.compile(r"all-|collective-|reduce-scatter|ragged-all")
# These only name memory, or end what another instruction has started.
_FREE = re.compile(
    r"parameter|constant|tuple|get-tuple-element|bitcast|after-all|add-dependency|.*-done"
)


class Event(NamedTuple):
    """One instruction, and how often a call of the program executes it."""

    kind: str  # "kernel", "copy", "collective" or "wait"
    what: str
    shape: str
    times: float
    source: str  # the JAX operation that it came from

    @property
    def bytes(self) -> int:
        return sum(
            math.prod(int(size) for size in sizes.split(",") if size) * max(1, int(bits or 8) // 8)
            for _, bits, sizes in _ARRAY.findall(self.shape)
        )


def events(text: str, turns: Mapping[str, int]) -> list[Event]:
    """All that one call executes, weighted by the loops' trip counts.

    A loop whose count is decided at run time takes the entry of `turns` for the named scope that
    it stands in, or else one turn. A branch counts as its longest side.
    """
    computations, entry = _parse(text)

    def walk(name: str, times: float) -> Iterator[Event]:
        for shape, opcode, line in computations[name] if times else ():
            source = _field(line, r'op_name="([^"]*)"')
            target = _field(line, r'custom_call_target="([^"]*)"')
            if opcode == "while":
                count = _field(line, r'"known_trip_count":\{"n":"(\d+)"')
                if not count:
                    count = next((n for x, n in turns.items() if source.endswith(f"/{x}/while")), 1)
                    yield Event("wait", "loop test", "", times * (count + 1), source)
                    yield from walk(_field(line, r"condition=%([\w.-]+)"), times * (count + 1))
                yield from walk(_field(line, r"body=%([\w.-]+)"), times * int(count))
            elif opcode == "conditional":
                sides = re.findall(r"%([\w.-]+)", line[re.search(r"_computations?=", line).end() :])
                yield Event("wait", "branch", "", times, source)
                yield from max((list(walk(x, times)) for x in sides if x in computations), key=len)
            elif opcode in ("call", "async-start"):
                yield from walk(_field(line, r"(?:to_apply|calls)=%([\w.-]+)"), times)
            elif "EnvPool" in target:
                yield Event("wait", f"envpool {target.rpartition('_')[2]}", shape, times, source)
            elif _COLLECTIVE.match(opcode):
                if not opcode.endswith("-start"):  # its other half has the result's shape alone
                    yield Event("collective", opcode.removesuffix("-done"), shape, times, source)
            elif not _FREE.fullmatch(opcode) and target != "AllocateBuffer":
                kind = "copy" if opcode == "copy" or "%wrapped_copy" in line else "kernel"
                yield Event(kind, target or opcode, shape, times, source)

    return list(walk(entry, 1))


def overlapped(found: Sequence[Event]) -> float:
    """How many kernels run between a send to a pool and its receive."""
    stepping, total = 0, 0.0
    for event in found:
        stepping += {"envpool send": 1, "envpool recv": -1}.get(event.what, 0)
        total += event.times * (stepping > 0 and event.kind in ("kernel", "copy"))
    return total


def _parse(text: str) -> tuple[dict[str, list[tuple[str, str, str]]], str]:
    """Each computation's instructions as (shape, opcode, line), and the name of the entry."""
    computations: dict[str, list[tuple[str, str, str]]] = {}
    current, entry = [], ""
    for line in text.splitlines():
        if header := _HEADER.match(line):
            current = computations[header[2]] = []
            entry = header[2] if header[1] else entry
        elif instruction := _INSTRUCTION.match(line):
            current.append((*instruction.groups(), line))
    return computations, entry


def _field(line: str, pattern: str) -> str:
    return found[1] if (found := re.search(pattern, line)) else ""
