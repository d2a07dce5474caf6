"""RLlib's workers and batches, which need not divide, as sizes that do."""

import math
from typing import Any, NamedTuple

import jax

from jaxrl.config import Config
from jaxrl.config import types as t
from jaxrl.config.base import MAX_BATCH
from jaxrl.config.rollouts import divisors
from jaxrl.errors import ConfigError
from jaxrl.rllib.keys import Keys

_MOST_ROLLOUTS = 64  # in IMPALA's batch, since its program grows with each


class Sampling(NamedTuple):
    workers: int
    envs: int  # over all workers
    fragment: int
    batch: int
    whole_episodes: bool  # RLlib would cut no episode at the end of a fragment


def sampling(
    keys: Keys, workers: int, fragment: int | str, batch: int, auto: int | None = None
) -> Sampling:
    """The arguments are the algorithm's defaults. Without `auto`, such fragments fill a batch."""
    workers = max(1, keys.take("num_workers", t.Whole, workers))  # 0 means one local sampler
    envs = workers * keys.take("num_envs_per_worker", t.Count, 1)
    batch = keys.take("train_batch_size", t.Count, batch)
    if batch > MAX_BATCH:
        raise ConfigError(f"train_batch_size should be at most {MAX_BATCH:,}")
    if envs > workers and keys.spelling("rollout_fragment_length") == "sample_batch_size":
        keys.notes.append(
            "sample_batch_size is taken for each environment; if the file counts it over all "
            f"{envs // workers} of a worker, as a few of the oldest do, divide it by that"
        )
    given = keys.take("rollout_fragment_length", t.Count | t.Auto, fragment)
    if given == "auto":
        given = auto or math.ceil(batch / envs)
    mode = keys.choose("batch_mode", "truncate_episodes", "complete_episodes")
    if whole := mode == "complete_episodes":
        keys.notes.append(
            "batch_mode complete_episodes runs as rollouts of a fixed length, which bootstrap "
            "where they cut an episode"
        )
    return Sampling(workers, envs, given, batch, whole)


def _sequences(keys: Keys, given: Sampling, batch: int, longest: int) -> tuple[int, int]:
    """Environments and steps, where a rollout has to be one fragment."""
    length = min(given.fragment, longest)
    envs = max(1, round(batch / length))
    _report_shape(keys, given, envs, length, "takes one sequence from each environment")
    return envs, length


def _rollout(given: Sampling, envs: int, length: int) -> dict[str, Any]:
    fragment = given.fragment if given.fragment < length and not given.whole_episodes else None
    return {"num_envs": envs, "rollout_length": length, "fragment_length": fragment}


def a2c(keys: Keys, given: Sampling, longest: int | None) -> dict[str, Any]:
    """Whole rounds of fragments, until there is at least a batch."""
    length = math.ceil(given.batch / (given.envs * given.fragment)) * given.fragment
    if (batch := given.envs * length) != given.batch:
        keys.notes.append(
            f"a batch of at least {given.batch:,} is {given.envs} x {length} = {batch:,}"
        )
    shape = _sequences(keys, given, batch, longest) if longest else (given.envs, length)
    return _rollout(given, *shape)


def a3c(keys: Keys, given: Sampling, longest: int | None) -> dict[str, Any]:
    """Each worker's fragment makes a gradient."""
    if longest and given.fragment > longest:
        keys.notes.append(f"gradients flow through all {given.fragment} steps, past max_seq_len")
    return {"num_actors": given.workers, "num_envs": given.envs, "rollout_length": given.fragment}


def impala(keys: Keys, given: Sampling, longest: int | None) -> dict[str, Any]:
    """Workers' fragments, until there is at least a batch."""
    length = min(given.fragment, longest or given.fragment)
    each = max(given.envs // given.workers, math.ceil(given.batch / length / _MOST_ROLLOUTS))
    envs, rollouts = each * given.workers, math.ceil(given.batch / (each * length))
    _report_shape(
        keys, given, envs, length, f"has at most {_MOST_ROLLOUTS} rollouts of one sequence"
    )
    _report(keys, "train_batch_size", given.batch, rollouts * each * length)
    shape = {"num_actors": given.workers, "num_envs": envs, "rollout_length": length}
    return shape | {"rollouts_per_update": rollouts}


def ppo(keys: Keys, given: Sampling, longest: int | None, gpus: int) -> dict[str, Any]:
    """The nearest batch and minibatch of which one divides the other, and that `gpus` can share."""
    wanted = keys.take("sgd_minibatch_size", t.Count, 128)
    if wanted > given.batch:
        raise ConfigError(f"sgd_minibatch_size {wanted} is above train_batch_size {given.batch}")
    if longest:
        envs, length = _sequences(keys, given, given.batch, longest)
        options = [(length, size * length) for size in divisors(envs)]
    else:
        envs, nearest = given.envs, max(1, round(given.batch / given.envs))
        lengths = range(max(1, nearest - 8), nearest + 9)
        options = [(length, size) for length in lengths for size in divisors(envs * length)]

    def distance(option: tuple[int, int]) -> float:
        batch, minibatch = envs * option[0] / given.batch, option[1] / wanted
        return 3 * abs(math.log(batch)) + abs(math.log(minibatch))

    step = math.gcd(envs, gpus) * (options[0][0] if longest else 1)
    length, size = min((option for option in options if option[1] % step == 0), key=distance)
    _report(keys, "train_batch_size", given.batch, envs * length, f" ({envs} envs x {length})")
    _report(keys, "sgd_minibatch_size", wanted, size)
    return _rollout(given, envs, length) | {"minibatch_size": size}


def devices(keys: Keys, config: Config, asked: float) -> int:
    """As many of the GPUs asked for as are here and can share the batch."""
    for count in range(max(1, min(math.ceil(asked), jax.local_device_count())), 0, -1):
        try:
            config.check_devices(count)
        except ConfigError:
            continue
        if asked and (count < asked or jax.default_backend() == "cpu"):
            keys.notes.append(
                f"num_gpus is {asked:g}; the same global batch runs on {count} x "
                f"{jax.local_devices()[0].device_kind}"
            )
        break
    return count


def _report_shape(keys: Keys, given: Sampling, envs: int, length: int, why: str) -> None:
    if (envs, length) != (given.envs, given.fragment):
        keys.notes.append(
            f"a batch {why}, so {given.envs} envs x {given.fragment} steps became {envs} x {length}"
        )


def _report(keys: Keys, name: str, wanted: int, got: int, how: str = "") -> None:
    if wanted != got:
        keys.notes.append(f"{name} {wanted:,} is rounded to {got:,}{how}")
