"""A run's policy, back from disk or out of jaxrl altogether."""

import os
import warnings
from pathlib import Path
from typing import Any

import jax
from flax.traverse_util import unflatten_dict

from jaxrl.errors import ConfigError
from jaxrl.runners.agent.policy import Policy
from jaxrl.runners.agent.setup import Setup
from jaxrl.runs.identity.claim import fingerprint_of
from jaxrl.runs.identity.fingerprint import differences
from jaxrl.runs.storage import atomic, checkpoint, directory, series
from jaxrl.spaces import Observation
from jaxrl.types import Tree


def load_policy(run_dir: str | os.PathLike[str], best: bool = False, **own: Any) -> Policy:
    """The policy of the newest checkpoint, or the best one so far, on the default device.

    It reads no replay, builds no environment and imports nothing that the run names. If the run
    used your own `network` or `recurrent`, pass it in; `env`, `env_kwargs` and `randomize` are
    needed only to evaluate. If its agent is your own, import the module that registers it first.
    """
    path = Path(run_dir).expanduser().resolve()
    record = directory.read_record(path)
    if record is None:
        raise ConfigError(f"{path} is not a run directory")
    if not series.checkpoints(path):
        raise ConfigError(f"{path} has no checkpoint yet")
    config, device = directory.stored_config(record, own), jax.local_devices()[0]
    acting = "agent", "network", "recurrent"
    code = {k: x for k, x in fingerprint_of(config).items() if k.startswith(acting)}
    if changes := differences(record.get("objects", {}), code):
        warnings.warn(
            f"this policy may not act as it was trained to, since {changes[0]}", stacklevel=2
        )
    setup = Setup.of(config, directory.stored_spec(record), device.platform)
    like = setup.agent.for_acting(setup.shapes()[0])
    learner = series.newest_intact(
        path, lambda folder: checkpoint.read_acting_learner(folder, like, best), warnings.warn
    )
    return Policy(setup, learner, setup.final_hparams(), device)


def export_policy(policy: Policy, path: str | os.PathLike[str]) -> None:
    """Write `policy.act` as a file that needs only JAX, for any batch size, on a CPU or a GPU.

    Use it as `jax.export.deserialize(bytearray(data)).call(obs)`. For a recurrent policy the file
    holds `policy.step`, and the carry starts at zero.
    """
    path = new_file(path)
    shape = jax.export.symbolic_shape("batch")
    obs = _batch_type(policy.spec.seen_by(critic=False), shape)
    function: Any = policy.act
    takes = [obs]
    if policy.recurrent:
        carry = jax.tree.map(
            lambda x: jax.ShapeDtypeStruct((*shape, *x.shape[1:]), x.dtype), policy.initial_carry(1)
        )
        function, takes = policy.step, [obs, carry, jax.ShapeDtypeStruct(shape, bool)]

    @jax.jit
    @jax.vmap
    def by_row(*row: Tree) -> Tree:
        """A user's code sees a batch of one, since `len` fails on a symbolic size."""
        return jax.tree.map(lambda x: x[0], function(*jax.tree.map(lambda x: x[None], row)))

    exported = jax.export.export(by_row, platforms=("cpu", "cuda"))(*takes)
    atomic.write(path, bytes(exported.serialize()))


def _batch_type(spec: Observation, batch: Tree) -> Tree:
    """A Dict's nesting is kept; a Tuple becomes a tuple."""
    if not spec.leaves:
        return jax.ShapeDtypeStruct((*batch, *spec.shape), spec.env_dtype or spec.dtype)

    def nest(node: Tree) -> Tree:
        if not isinstance(node, dict):
            return node
        inner = {key: nest(child) for key, child in node.items()}
        return tuple(inner.values()) if 0 in inner else inner

    return nest(unflatten_dict({leaf.path: _batch_type(leaf.spec, batch) for leaf in spec.leaves}))


def new_file(path: str | os.PathLike[str]) -> Path:
    """`path`, checked to be free and in a folder that exists."""
    path = Path(path).expanduser().resolve()
    if path.exists():
        raise ConfigError(f"{path} exists already; remove it or choose another name")
    if not path.parent.is_dir():
        raise ConfigError(f"the folder {path.parent} does not exist")
    return path
