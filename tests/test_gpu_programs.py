"""What XLA's GPU compiler makes of the presets, through `experiments/gpu.py`."""

import importlib.util
import json
import re
import subprocess
import sys
from pathlib import Path

import pytest

import jaxrl
from experiments.benchmark import schedule

SCRIPT = Path(__file__).parents[1] / "experiments/gpu.py"


def compiles(test):
    missing = importlib.util.find_spec("jax_cuda12_plugin") is None
    skip = pytest.mark.skipif(missing, reason="needs the gpu-compile extra")
    return pytest.mark.gpu_compile(skip(test))


def gpu(*words, status=0):
    done = subprocess.run([sys.executable, SCRIPT, *words], capture_output=True, text=True)
    assert done.returncode == status, done.stdout + done.stderr
    return done.stdout + done.stderr * bool(status)


def learner_of(*words):
    return json.loads(gpu("compile", *words, "--json"))[-1]


def lean_learner_of(dump, *words):
    """Its figures with all programs' waits, and their text, checked for slow forms."""
    programs, text = json.loads(gpu("compile", *words, "--json", "--dump", dump)), dump.read_text()
    found = programs[-1] | {"waits_per_step": sum(x["waits_per_step"] for x in programs)}
    assert not any(x["large_copies"] for x in programs)
    assert not re.search(r"bf16\[[\d,]*\]\S* reduce\(", text)
    assert "searchsorted" not in text
    return found, text


@compiles
@pytest.mark.parametrize(
    ("words", "waits"),
    [
        ("dqn-pong", 2),
        ("rainbow-atari", 2),
        ("dqn-cartpole", 0),
        ("ppo-pong", 4),
        ("ppo-cartpole", 0),
        ("a2c-pong --devices 2", 4 + 1 / 5),  # each device picks its pools once in a rollout of 5
    ],
)
def test_the_host_waits_only_for_the_emulators_and_nothing_large_is_copied(words, waits, tmp_path):
    found, text = lean_learner_of(tmp_path / "program", *words.split())
    assert found["waits_per_step"] == pytest.approx(waits)
    if words in ("dqn-pong", "rainbow-atari"):
        assert found["peak"] < 1.1 * found["whole"]  # which is nearly all replay
        assert found["overlapped"] > 0.7 * found["kernels"]
        writes = re.findall(r"= u8\[.* scatter\(.*", text)
        assert writes and all("unique_indices=true" in line for line in writes)


@compiles
@pytest.mark.parametrize("preset", ["pqn-cartpole", "sac-pendulum"])
def test_the_host_waits_only_to_enter_and_leave_a_chunk(preset, tmp_path):
    found, _ = lean_learner_of(tmp_path / "program", preset)
    updates = jaxrl.make_train(jaxrl.preset(preset)).updates_per_chunk
    # The loop over blocks is tested twice, and the one over the remainder once.
    assert updates > 3 and found["waits"] == {"loop test": pytest.approx(3 / updates)}


@compiles
@pytest.mark.parametrize(
    ("words", "gradient_steps", "parameters"),
    [
        ("ppo-pong", 16, 1_687_719),
        ("dqn-pong", 4, 3_293_863),
        ("impala-atari", 1, 1_687_719),
        ("ppo-cartpole --pmap learner", 32, 9155),
        ("dqn-cartpole --pmap learner", 2, 4866),
    ],
)
def test_four_gpus_exchange_gradients_and_little_else(words, gradient_steps, parameters):
    found = learner_of(*words.split(), "--devices", "4")
    (what, size, times), *others = found["collectives"]
    assert (what, times) == ("all-reduce", gradient_steps)
    assert 0 <= size - 4 * parameters <= 32  # a few metrics may travel with the gradient
    assert all(size <= 100 for _, size, _ in others)
    assert sum(times for _, _, times in others) <= gradient_steps + 10
    assert not found["large_copies"]
    assert 4 * found["share"] == found["split"] > 0
    # Parameters, Adam's two moments and a target network are all that is not split.
    assert found["whole"] <= 4 * 4 * parameters + 1000


@compiles
@pytest.mark.parametrize("preset", ["ppo-cartpole", "dqn-cartpole"])
def test_a_run_on_each_of_four_gpus_exchanges_nothing(preset):
    shown = gpu("compile", preset, "--devices", "4", "--pmap", "runs")
    assert "collectives for each update: none" in shown and "host waits: 0 for" in shown


@compiles
def test_a_program_that_calls_python_is_refused(tmp_path):
    (tmp_path / "own.yaml").write_text("agent: ppo\nenv: gymnasium:CartPole-v1")
    assert "calls Python" in gpu("compile", tmp_path / "own.yaml", status=2)


PROGRAM = """HloModule jit_f
%test (x: s32[]) -> pred[] {
  ROOT %a = pred[] fusion(%x), kind=kLoop, calls=%elsewhere
}
%inner (x: s32[]) -> s32[] {
  %x = s32[] parameter(0)
  %b = u8[8]{0} custom-call(%x), custom_call_target="AtariEnvPool_1_send"
  %c = f32[4,8]{1,0} copy(%x)
  %d = (u8[8]{0}, pred[2]{0}) custom-call(%b), custom_call_target="AtariEnvPool_1_recv"
  %e = ((f32[9]{0}), f32[9]{0}) all-reduce-start(%x), to_apply=%elsewhere
  ROOT %f = f32[9]{0} all-reduce-done(%e)
}
%outer (x: s32[]) -> s32[] {
  %g = s32[] while(%x), condition=%test, body=%inner, backend_config={"known_trip_count":{"n":"5"}}
  ROOT %h = s32[] conditional(%x, %x), branch_computations={%empty, %test}
}
%empty (x: s32[]) -> s32[] {
  ROOT %i = s32[] bitcast(%x)
}
ENTRY %main (x: s32[]) -> s32[] {
  ROOT %j = s32[] while(%x), condition=%test, body=%outer, metadata={op_name="f/updates/while"}
}
"""


def test_counts_are_weighted_by_trip_counts():
    events = schedule.events(PROGRAM, {"updates": 3})
    assert [(x.kind, x.what, x.times, x.bytes) for x in events] == [
        ("wait", "loop test", 4, 0),
        ("kernel", "fusion", 4, 1),
        ("wait", "envpool send", 15, 8),
        ("copy", "copy", 15, 128),
        ("wait", "envpool recv", 15, 10),
        ("collective", "all-reduce", 15, 36),
        ("wait", "branch", 3, 0),
        ("kernel", "fusion", 3, 1),
    ]
    assert schedule.overlapped(events) == 15


@pytest.mark.slow
def test_the_check_rehearses_and_ends_with_a_table():
    table = gpu("check", "--rehearse", "A a2c on gymnax").splitlines()[-3:]
    assert table[0].startswith("| Row |")
    assert re.fullmatch(r"\| A \| a2c on gymnax \|.*after 512 steps \| passes \|", table[2])


@pytest.mark.slow
def test_the_check_needs_a_gpu():
    assert "finds no GPU" in gpu("check", status=2)


@pytest.mark.slow
def test_the_check_goes_on_past_errors_crashes_and_hangs():
    script = """
import functools, os, time
from benchmark import checking
from benchmark.checks import Check, Finding
works = {
    "X error": functools.partial(int, "x"),
    "X crash": functools.partial(os._exit, 9),
    "X sound": functools.partial(Finding, "passes", "fine"),
}
hang = Check("Y hang", "", functools.partial(time.sleep, 1000))
checking.parts = lambda *_: {"x": [Check(x, "", work) for x, work in works.items()], "y": [hang]}
apart = checking._apart
checking._apart = lambda work, seconds: apart(work, 1 if work is hang.run else seconds)
raise SystemExit(checking.run([], rehearsal=True))
"""
    words = sys.executable, "-c", script
    done = subprocess.run(words, cwd=SCRIPT.parent, capture_output=True, text=True, timeout=200)
    found = [line.split(" | ")[3:] for line in done.stdout.splitlines()[-4:]]
    assert found == [
        ["ValueError: invalid literal for int() with base 10: 'x'", "FAILS |"],
        ["its process died with status 9", "FAILS |"],
        ["fine", "passes |"],
        ["stopped after 1 s", "FAILS |"],
    ]
    assert done.returncode == 1
