"""What each command does. All of it can be done from Python too."""

import hashlib
import json
import sys
from argparse import Namespace
from collections.abc import Iterable, Sequence
from contextlib import AbstractContextManager
from pathlib import Path
from typing import Any

import jaxrl
from jaxrl import presets
from jaxrl.config import Config, to_yaml
from jaxrl.config.files import identity, plain
from jaxrl.config.trials import Trial, expand
from jaxrl.errors import ConfigError
from jaxrl.sources import is_run_dir, load_trials


def _trials(args: Namespace) -> list[Trial]:
    return load_trials(args.source, **args.settings)


def _default_dir(source: str, configs: Sequence[Config], suffix: str = "") -> Path:
    """The same command gets the same directory, and another experiment another."""

    def chosen(config: Config) -> list[tuple[str, Any]]:
        usual = {name: plain(field.default) for name, field in config.fields().items()}
        return sorted(x for x in identity(config).items() if x[1] != usual[x[0]])

    digest = hashlib.sha256("".join(repr(chosen(x)) for x in configs).encode()).hexdigest()[:8]
    return Path("runs") / f"{Path(source).stem.lower()}{suffix}-{digest}"


def _print_configs(runs: Iterable[tuple[Config, Path]]) -> None:
    """Each config as it would train in its directory, which may hold the run already."""
    from jaxrl.runs.identity.settings import continued
    from jaxrl.runs.programs import Programs
    from jaxrl.runs.storage.directory import read_record

    programs = Programs()
    trains = [continued(path, read_record(path), x, programs) for x, path in runs]
    print("---\n".join(to_yaml(train.config) for train in trains), end="")


def _training() -> AbstractContextManager[None]:
    from jaxrl.runs.signals import as_command

    jaxrl.cache_compilations()
    return as_command()


def train(args: Namespace) -> None:
    members = (args.coordinator, args.num_processes, args.process_id)
    devices = None
    if args.cluster or any(given is not None for given in (*members, args.local_devices)):
        own = None if args.local_devices is None else args.local_devices.split(",")
        devices = jaxrl.join_cluster(
            *members, local_devices=own, detect=args.cluster, timeout=args.peer_timeout
        )
    trials = _trials(args)
    if devices is not None:
        if len(trials) > 1:
            raise ConfigError(f"a cluster trains one run, but {args.source} has {len(trials)}")
        if trials[0].config.devices == 1:
            trials = [Trial({}, trials[0].config.replace(devices=devices))]
    if is_run_dir(args.source) and not args.run_dir:
        args.run_dir = args.source
    run_dir = Path(
        args.run_dir or _default_dir(args.source, [x.config for x in trials])
    ).expanduser()
    if args.dry_run:
        return _print_configs(
            (x.config, run_dir / (x.folder if trials[1:] else "")) for x in trials
        )
    with _training():
        if len(trials) == 1:
            jaxrl.run(trials[0].config, run_dir, quiet=args.quiet, same_code=args.same_code)
        else:
            jaxrl.run_trials(trials, run_dir, quiet=args.quiet, same_code=args.same_code)


def sweep(args: Namespace) -> None:
    given = _trials(args)
    run_dir = args.run_dir or _default_dir(args.source, [x.config for x in given], "-sweep")
    trials = expand(given, args.seeds, args.grid)
    if args.dry_run:
        return _print_configs((x.config, Path(run_dir, x.folder).expanduser()) for x in trials)
    options = {name: getattr(args, name) for name in ("episodes", "at_once", "quiet", "same_code")}
    with _training():
        jaxrl.run_trials(trials, run_dir, **options)


def evaluate(args: Namespace) -> None:
    jaxrl.cache_compilations()
    policy = jaxrl.load_policy(args.run_dir, args.best, **{"env": args.env} if args.env else {})
    if args.video:
        jaxrl.record_video(policy, args.video, args.seed)
    options = args.episodes, args.seed, args.sample, args.max_steps, args.info_metrics
    result = jaxrl.evaluate(policy, *options)
    mean, (low, high), episodes = result.mean_return, result.interval, len(result.returns)
    if args.json:
        scores = {"mean_return": mean, "interval": [low, high], "episodes": episodes}
        text = json.dumps(scores | plain(result._asdict() | {"mean_info": result.mean_info}))
        print(json.dumps(json.loads(text, parse_constant=lambda _: None)))  # JSON has no NaN
    else:
        print(f"mean return {mean:.2f} (95%: {low:.2f} to {high:.2f}) over {episodes} episodes")
        for name, x in result.mean_info.items():
            print(f"mean {name} {x:.4g}")


def export(args: Namespace) -> None:
    jaxrl.export_policy(jaxrl.load_policy(args.run_dir, args.best), args.out)


def plot(args: Namespace) -> None:
    jaxrl.plot(args.dirs, args.out, args.x, args.metric)


def profile(args: Namespace) -> None:
    first, *others = _trials(args)
    if others:
        print(f"the first of {1 + len(others)} runs: {first.folder}", file=sys.stderr)
    found = jaxrl.profile(first.config, args.seconds)
    for one in found:
        print(
            f"{one.platform}: {one.steps_per_second:,.0f} steps/s, after "
            f"{one.start_seconds:.1f} s to start"
        )
        print(*(f"  {line}" for line in (one.summary, *(f"- {x}" for x in one.advice))), sep="\n")
    if len(found) > 1:
        lead = found[0].steps_per_second / found[1].steps_per_second
        print(f"--platform {found[0].platform} is {lead:.1f} times as fast")


def list_presets(args: Namespace) -> None:
    print(f"{'preset':26}{'env':24}{'steps':>11}{'mark':>7}  {'reference':15}measured")
    for name, card in presets.cards().items():
        published = "{:g} {}".format(*card.reference) if card.reference else ""
        cost = "; {seconds:g} s on {hardware}".format(**card.measured) if card.measured else ""
        budget = f"{card.settings['env']:24}{card.settings['total_steps']:>11,}"
        print(f"{name:26}{budget}{card.mark:>7g}  {published:15}{presets.score_text(card)}{cost}")
