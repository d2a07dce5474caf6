import numpy as np
import pytest

import jaxrl
from jaxrl.runs.stopping import rule_met
from tests.probes import records, settings, steps_saved


def log(*points):
    keys = "episodes", "episode_return"
    return [{"step": 1, "elapsed": 5.0, **dict(zip(keys, x, strict=True))} for x in points]


def test_a_score_counts_once_enough_episodes_have_it():
    config = jaxrl.PPOConfig(env="X", stop_return=10, stop_episodes=4)
    assert rule_met(config, log((3, 50))) is None
    assert rule_met(config, log((9, 0), (3, 8), (1, 15))) is None  # 9.75
    assert rule_met(config, log((9, 0), (3, 8), (1, 16), (0, 16))) == "stop_return"


def test_with_evaluation_only_that_counts():
    config = jaxrl.PPOConfig(env="X", stop_return=10, eval_every=100)
    assert rule_met(config, log((200, 50))) is None
    assert rule_met(config, [log((1, 0))[0] | {"eval_return": 10}]) == "stop_return"


def test_a_rule_ends_the_run_for_good_until_it_is_lifted(tmp_path):
    config = settings("a2c")
    for _ in range(2):
        result = jaxrl.run(config | {"stop_seconds": 1e-9}, tmp_path, quiet=True)
        assert (result.ended, steps_saved(tmp_path)) == ("stop_seconds", [32])
    assert jaxrl.run(config, tmp_path, quiet=True).ended == "total_steps"


def test_a_callback_sees_each_log_point_once_and_loses_nothing_by_raising(tmp_path):
    seen = []

    def callback(metrics):
        seen.append(metrics)
        if metrics["step"] == 96:
            raise ZeroDivisionError
        return np.int64(metrics["step"]) == 32 or "a tracker's reply"

    def go():
        return jaxrl.run(settings("a2c"), tmp_path, callback=callback, quiet=True)

    assert go().ended == "callback"
    with pytest.raises(ZeroDivisionError):
        go()
    assert steps_saved(tmp_path) == [32, 96]
    assert go().ended == "total_steps"
    assert [m["loss"] for m in seen] == [r["loss"] for r in records(tmp_path)] and len(seen) == 4
