import gc
import os
import tempfile

import jax
import pytest
from hypothesis import settings

# Most of the tests' time goes to compiling. So XLA takes its quickest way to code, and workers and
# subprocesses share what they compile. Tests that train for long ask for `optimized` programs.
os.environ.setdefault(
    "XLA_FLAGS",
    "--xla_backend_optimization_level=1 --xla_cpu_parallel_codegen_split_count=1 "
    "--xla_backend_extra_options=xla_cpu_disable_new_fusion_emitters",
)
_cache = tempfile.TemporaryDirectory()
for _name, _value in {
    "jax_platforms": "cpu",
    "jax_num_cpu_devices": 4,
    "jax_disable_most_optimizations": True,
    "jax_compilation_cache_dir": os.environ.get("JAX_COMPILATION_CACHE_DIR", _cache.name),
    "jax_persistent_cache_min_compile_time_secs": 0,
    "jax_include_full_tracebacks_in_locations": False,
}.items():
    jax.config.update(_name, _value)
    os.environ[_name.upper()] = str(_value)

gc.set_threshold(100_000)  # tracing makes many objects, and each pass walks a large heap

settings.register_profile("quick", derandomize=True, deadline=None, max_examples=25, database=None)
settings.load_profile("quick")


def pytest_collection_modifyitems(items):
    """The longest test goes first, or one worker would end alone on it."""
    items.sort(key=lambda item: "quick_presets" not in item.name)


@pytest.fixture(autouse=True, scope="module")
def _forget_programs():
    """Each compiled program holds memory mappings, of which a process may have only so many."""
    yield
    jax.clear_caches()


@pytest.fixture
def optimized(monkeypatch):
    """Programs compile for longer and run several times as fast, in subprocesses too."""
    monkeypatch.delenv("JAX_DISABLE_MOST_OPTIMIZATIONS")
    jax.config.update("jax_disable_most_optimizations", False)
    yield
    jax.config.update("jax_disable_most_optimizations", True)
