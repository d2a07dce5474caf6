"""What the GPU check tries, in parts, and the target of each."""

import statistics
import tempfile
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import jax
import numpy as np

import jaxrl
from benchmark import contest, released, rows, startup, to_score


class Finding(NamedTuple):
    verdict: str  # "passes", "misses" its target, "skipped" or "FAILS"
    text: str


class Check(NamedTuple):
    name: str
    target: str
    run: Callable[[], Finding]


# The least ratio to the fastest other contender, and who that is.
_RATIOS = {
    "G2 PPO": (0.9, "the emulator alone"),
    "G2 IMPALA": (0.85, "the asynchronous emulator"),
    "G3": (0.78, "the emulator alone"),
    "G4": (4, "SB3"),
    "G5": (3, "SB3"),
    **dict.fromkeys(("G7", "G8", "G9", "G10", "G11"), (2, "Rejax")),
    "GB": (1, "float32"),
    "GP": (0.9, "the faster back end"),
    "GS": (1, "one device"),
}
_G6_SPEED = 16_000
_SPEED_PARTS = {
    "atari": ("G2", "G3", "G4", "G5", "G6", "GB"),
    "rejax": ("G7", "G8", "G9", "G10", "G11"),
    "placement": ("GP",),
    "scaling": ("GS",),
}
_BACK_ENDS = {"gymnax": "CartPole-v1", "envpool": "Pong-v5", "gymnasium": "gymnasium:CartPole-v1"}
_CONTINUOUS = {
    "gymnax": "Pendulum-v1",
    "envpool": "envpool:HalfCheetah-v4",
    "gymnasium": "gymnasium:Pendulum-v1",
}


def parts(rehearsal: bool, devices: int) -> dict[str, list[Check]]:
    """In order of importance."""
    speeds, repeats = rows.gpu_rows(rehearsal, devices), 1 if rehearsal else 3
    goal = "median of 5 seeds at most 15 s, none over 45 s"
    found = {
        "pong": [Check("G1 Pong to +18", goal, partial(_pong, rehearsal))],
        "agents": _agents("cpu" if rehearsal else "gpu"),
    }
    for part, ids in _SPEED_PARTS.items():
        chosen = {name: row for name, row in speeds.items() if name.split()[0] in ids}
        found[part] = [_speed_check(name, row, repeats) for name, row in chosen.items()]
    goal = "10 s cold, 6 s warm"
    found["start-up"] = [Check("S ppo-pong to its first update", goal, partial(_start, repeats))]
    return found


def _verdict(met: bool, text: str) -> Finding:
    return Finding("passes" if met else "misses", text)


def _pong(rehearsal: bool) -> Finding:
    preset, terms = to_score.ROWS["G1 Pong to +18"]
    config = jaxrl.preset(preset)
    if rehearsal:
        config, terms = config.replace(image_size=42, network=[16]), terms | {"seconds": 1}
    times = to_score.times(config, **terms)
    return _verdict(statistics.median(times) <= 15 and max(times) <= 45, to_score.summary(times))


def _start(repeats: int) -> Finding:
    cold, warm = startup.cold_and_warm(startup.PONG, [released.HERE], repeats)[:, 0, 0]
    return _verdict(cold <= 10 and warm <= 6, f"{cold:.1f} s cold, {warm:.1f} s warm")


def _speed_check(name: str, row: rows.Row, repeats: int) -> Check:
    if name.startswith("G6"):
        return Check(name, f"{_G6_SPEED:,} steps/s", partial(_speed, row, repeats, 0, _G6_SPEED))
    ratio, other = next(x for start, x in _RATIOS.items() if name.startswith(f"{start} "))
    return Check(name, f"{ratio:g}x {other}", partial(_speed, row, repeats, ratio, 0))


def _speed(row: rows.Row, repeats: int, least_ratio: float, least_speed: float) -> Finding:
    figures = contest.contest(row, repeats)
    first, *others = (x.speed for x in figures.values())
    ratio, (shown, learned) = first / max(others), contest.report(figures)
    print(shown, flush=True)
    text = f"{ratio:.2f}x: " + ", ".join(f"{name} {x.speed:,.0f}" for name, x in figures.items())
    text += " steps/s" if learned else " steps/s, and it learns less"
    return _verdict(learned and ratio >= least_ratio and first >= least_speed, text)


def _agents(platform: str) -> list[Check]:
    replay = {"agent": "dqn", "learning_starts": 64, "replay_capacity": 2000, "replay_ratio": 4}
    agents: dict[str, dict[str, Any]] = {
        x: {"agent": x} for x in ("a2c", "a3c", "impala", "ppo", "pqn")
    }
    agents |= {"dqn": replay, "asynchronous dqn": replay | {"num_actors": 2}}
    cases = {
        f"{agent} on {back_end}": settings | {"env": env}
        for agent, settings in agents.items()
        for back_end, env in _BACK_ENDS.items()
    }
    for back_end, env in _CONTINUOUS.items():
        cases[f"sac on {back_end}"] = replay | {"agent": "sac", "env": env}
    cases["dqn with replay on the host"] = cases["dqn on envpool"] | {"replay_storage": "host"}
    goal = "trains, saves, resumes and evaluates"
    return [
        Check(f"A {name}", goal, partial(_life_cycle, settings | {"platform": platform}))
        for name, settings in cases.items()
    ]


def _life_cycle(settings: dict[str, Any]) -> Finding:
    config = settings | {"num_envs": 8, "rollout_length": 8, "total_steps": 512, "log_every": 256}
    with tempfile.TemporaryDirectory() as folder:
        first = jaxrl.run(config, folder, callback=lambda _: True, quiet=True)
        jax.tree.map(
            np.testing.assert_array_equal, jaxrl.load_policy(folder).params, first.state.params
        )
        second = jaxrl.run(config, folder, quiet=True)
        score = jaxrl.evaluate(jaxrl.load_policy(folder), episodes=2, sample=True).mean_return
    before, after = (jax.tree.leaves(x.state.params) for x in (first, second))
    faults = {
        "it ran on another device": after[0].devices().pop().platform != settings["platform"],
        "it did not resume": second.metrics["step"].tolist() != [256, 512],
        "its parameters stood still": all(map(np.array_equal, before, after)),
        "its score is not finite": not np.isfinite(score),
    }
    if found := [fault for fault, present in faults.items() if present]:
        return Finding("FAILS", "; ".join(found))
    return Finding("passes", f"score {score:.1f} after 512 steps")
