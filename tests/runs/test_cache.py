import os
import subprocess
import sys

PROGRAM = """
import jax, jaxrl
jaxrl.cache_compilations()
jax.config.update("jax_persistent_cache_min_compile_time_secs", 0)
jax.jit(lambda x: 2 * x)(1)
"""


def test_an_entry_that_was_cut_short_is_written_again(tmp_path):
    own = {name: x for name, x in os.environ.items() if name != "JAX_COMPILATION_CACHE_DIR"}
    words, own["XDG_CACHE_HOME"] = (
        [sys.executable, "-Werror::UserWarning", "-c", PROGRAM],
        str(tmp_path),
    )
    subprocess.run(words, env=own, check=True)
    (entry,) = tmp_path.glob("jaxrl/*lambda*-cache")
    size = entry.stat().st_size
    os.truncate(entry, size // 2)
    subprocess.run(words, env=own, check=True)
    assert entry.stat().st_size > 0.9 * size
