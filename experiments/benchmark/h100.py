"""Four H100s that are not there: XLA can compile for them, and run nothing."""

import functools
import importlib.util
import os
import sys
from pathlib import Path
from typing import Any

import jax
from jax.experimental import topologies

INSTALL = "EXTRAS=gpu-compile VENV=.venv-gpu ./dev python experiments/gpu.py compile PRESET"


@functools.cache
def devices(count: int) -> list[Any]:
    """Call it before anything else uses JAX."""
    try:
        nvcc = importlib.util.find_spec("nvidia.cuda_nvcc").submodule_search_locations[0]
    except (ModuleNotFoundError, AttributeError):
        sys.exit(f"Compiling for a GPU needs the gpu-compile extra. Run `{INSTALL}`.")
    # Autotuning would have to run kernels, and CUB's sort asks the driver how much room it needs.
    flags = f"cuda_data_dir={nvcc}", "autotune_level=0", "enable_cub_radix_sort=false"
    os.environ["XLA_FLAGS"] = " ".join(f"--xla_gpu_{flag}" for flag in flags)
    jax.config.update("jax_platforms", "cpu")
    jax.config.update("jax_enable_compilation_cache", False)
    # Without this, a loop's name would lack the scope by which its turns are counted.
    jax.config.update("jax_include_full_tracebacks_in_locations", True)
    jax.devices()  # registers the CUDA plugin
    card = Path(__file__).with_suffix(".txtpb").read_text()
    return topologies.get_topology_desc(
        "h100", "cuda", target_config=card, topology=f"1x1x{count}"
    ).devices
