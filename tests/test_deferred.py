import subprocess
import sys

import pytest

from jaxrl.deferred import deferred


def test_a_deferred_import_happens_on_first_use(monkeypatch):
    monkeypatch.delitem(sys.modules, "colorsys", raising=False)
    with deferred("colorsys"):
        import colorsys
    assert "colorsys" not in sys.modules
    assert colorsys.rgb_to_hsv(1, 0, 0) == (0, 1, 1) and "colorsys" in sys.modules


def test_a_package_is_deferred_with_its_modules(tmp_path, monkeypatch):
    (tmp_path / "slow_package").mkdir()
    (tmp_path / "slow_package/__init__.py").write_text("size = 1")
    (tmp_path / "slow_package/part.py").write_text("from slow_package import size")
    monkeypatch.syspath_prepend(tmp_path)
    with deferred("slow_package", "slow_package.part"):
        import slow_package.part as part
    assert "slow_package" not in sys.modules
    assert part.size == 1


def test_what_is_not_installed_still_fails_to_import():
    with deferred("no_such_package.part"), pytest.raises(ModuleNotFoundError):
        import no_such_package.part  # noqa: F401


@pytest.mark.slow
def test_gymnax_loads_without_matplotlib_and_can_still_draw():
    script = """
import sys, jax, jaxrl
jaxrl.make_train({"agent": "a2c", "env": "Catch-bsuite"})
assert "matplotlib" not in sys.modules
import gymnax
env, params = gymnax.make("Catch-bsuite")
assert env.render(env.reset(jax.random.key(0))[1], params)[0].axes
"""
    subprocess.run([sys.executable, "-c", script], check=True)
