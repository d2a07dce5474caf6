"""Nothing is lost, whatever a folder is called or happens in it meanwhile."""

import shutil
import tempfile
from pathlib import Path

import numpy as np
import pytest
from hypothesis import example, given
from hypothesis import strategies as st

import jaxrl
from jaxrl import CheckpointError
from jaxrl.runs.storage import arrays, atomic, series
from tests.probes import assert_same, records, settings, steps_saved

CONFIG = settings("a2c", checkpoint_every=32)
NAMES = st.text(
    st.sampled_from("[]*?{}!%#&:;=,\\'\"$~ .-\n\tab1é雪\udcff"), min_size=1, max_size=12
)


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    return jaxrl.run(CONFIG, tmp_path_factory.mktemp("runs") / "RL [2027]/net=[64, 64]", quiet=True)


@pytest.fixture
def copy(trained, tmp_path):
    return shutil.copytree(trained.run_dir, tmp_path / "copy [1]")


@given(NAMES.filter(lambda name: name not in (".", "..")))
@example("RL [2027]")
@example("100%25 gs:")
def test_arrays_come_back_from_a_folder_of_any_name(name):
    stored = {"a.b": np.arange(5), "c": np.ones(3000, np.float32), "d": np.float32(0.1)}
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, name, "part")
        assert_same(arrays.read(path, arrays.write(path, stored)), stored)
        assert (path / "manifest.ocdbt").exists()


def test_a_run_under_brackets_loads_and_resumes(trained, copy):
    assert_same(jaxrl.load_policy(trained.run_dir).params, trained.state.params)
    result = jaxrl.run(CONFIG | {"total_steps": 160}, copy, quiet=True)
    assert result.metrics["step"].tolist() == [32, 64, 96, 128, 160]
    assert_same(jaxrl.load_policy(copy).params, result.state.params)


@pytest.mark.parametrize("piece_bytes", [arrays.PIECE_BYTES, 32])
def test_nothing_is_deleted_for_a_checkpoint_that_cannot_be_read(copy, monkeypatch, piece_bytes):
    write = arrays.write

    def silently_spoilt(path, named):
        checksum = write(path, named)
        if "large" in path.parts or piece_bytes > 32:
            shutil.rmtree(path / "ocdbt.process_0")
            (path / "manifest.ocdbt").unlink()
        return checksum

    monkeypatch.setattr(arrays, "PIECE_BYTES", piece_bytes)
    monkeypatch.setattr(arrays, "write", silently_spoilt)
    with pytest.raises(CheckpointError, match=r"cannot save .*160"):
        jaxrl.run(CONFIG | {"total_steps": 160, "keep_checkpoints": 1}, copy, quiet=True)
    assert steps_saved(copy) == [64, 96, 128]


def test_a_run_that_starts_over_keeps_its_log(copy):
    for number in (1, 2):
        earlier = (copy / "metrics.jsonl").read_bytes()
        shutil.rmtree(copy / "checkpoints")
        with pytest.warns(UserWarning, match=f"its log is now metrics.jsonl.earlier-{number}"):
            jaxrl.run(CONFIG, copy, quiet=True)
        assert (copy / f"metrics.jsonl.earlier-{number}").read_bytes() == earlier
        assert len(records(copy)) == 4


def test_a_policy_loads_while_its_checkpoint_is_replaced(trained, copy, monkeypatch, recwarn):
    read, turns = arrays.read, iter([160, 192])

    def rotated(path, checksum):
        if step := next(turns, None):
            older = series.checkpoints(copy)
            shutil.copytree(older[0], copy / f"checkpoints/{step}")
            for folder in older:
                atomic.remove(folder)
        return read(path, checksum)

    monkeypatch.setattr(arrays, "read", rotated)
    assert_same(jaxrl.load_policy(copy).params, trained.state.params)
    assert steps_saved(copy) == [192] and not any("damaged" in str(x.message) for x in recwarn)
