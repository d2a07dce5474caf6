"""What can be typed."""

import argparse
import itertools
import textwrap
from collections.abc import Sequence
from typing import Any, NoReturn

import jaxrl
from jaxrl.cli import commands
from jaxrl.cli.imports import import_module
from jaxrl.config import AGENTS, yaml_text
from jaxrl.errors import ConfigError


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise ConfigError(f"{message}; see `{self.prog} --help`")


def _settings_help() -> str:
    lines = ["Any setting is a flag with a YAML value, such as --lr 1e-4 or --network '[64, 64]':"]
    by_agent = {agent: AGENTS[agent].config.fields() for agent in sorted(AGENTS)}
    for name in dict.fromkeys(name for fields in by_agent.values() for name in fields):
        docs = {agent: fields[name].doc for agent, fields in by_agent.items() if name in fields}
        flag = f"  --{name.replace('_', '-')} ".ljust(26)
        for doc in dict.fromkeys(docs.values()):  # agents may mean different things by one name
            users = [agent for agent in docs if docs[agent] == doc]
            only = "" if len(users) == len(AGENTS) else f" ({', '.join(users)})"
            lines += textwrap.wrap(flag + doc + only, 100, subsequent_indent=" " * 26)
    return "\n".join(lines)


def _add_import(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--import",
        dest="modules",
        action="append",
        default=[],
        metavar="MODULE",
        help="a module or .py file that registers your agents and environments; may be repeated",
    )


def _parser() -> argparse.ArgumentParser:
    parser = _Parser(prog="jaxrl", description=jaxrl.__doc__, allow_abbrev=False)
    choices, settings = parser.add_subparsers(required=True, metavar="COMMAND"), _settings_help()

    def add(name: str, command: Any, what: str, takes_config: bool = False) -> Any:
        added = choices.add_parser(
            name,
            help=what,
            usage=f"jaxrl {name} PRESET|FILE.yaml|RUN_DIR [OPTIONS] [--any-setting V]"
            if takes_config
            else None,
            epilog=settings if takes_config else None,
            formatter_class=argparse.RawDescriptionHelpFormatter,
            allow_abbrev=False,
        )
        _add_import(added)
        added.set_defaults(command=command, takes_config=takes_config)
        return added

    train = add(
        "train",
        commands.train,
        "train a preset, a config file or an RLlib file, or resume a run",
        True,
    )
    sweep = add("sweep", commands.sweep, "train many seeds and settings, and compare them", True)
    for command in (train, sweep):
        command.add_argument("--run-dir", metavar="DIR", help="default: runs/NAME-HASH")
        command.add_argument("--dry-run", action="store_true", help="only print each run's config")
        command.add_argument("--quiet", action="store_true", help="show no progress")
        command.add_argument(
            "--same-code", action="store_true", help="resume although your own code has changed"
        )
    cluster = train.add_argument_group("several processes, which share one learner")
    cluster.add_argument("--coordinator", metavar="HOST:PORT", help="where process 0 listens")
    cluster.add_argument("--num-processes", type=int, metavar="N")
    cluster.add_argument("--process-id", type=int, metavar="I")
    cluster.add_argument(
        "--local-devices", metavar="I,J", help="the GPUs of this machine that this process takes"
    )
    cluster.add_argument("--cluster", metavar="slurm|mpi", help="detect what is not given")
    cluster.add_argument("--peer-timeout", type=int, default=60, metavar="SECONDS")
    sweep.add_argument("--seeds", default="1", metavar="N", help="how many, from --seed on")
    sweep.add_argument(
        "--grid", action="append", default=[], metavar="NAME=A,B", help="may be repeated"
    )
    sweep.add_argument("--at-once", type=int, metavar="N", help="the most runs in one vmap")

    evaluate = add("eval", commands.evaluate, "score a run's policy")
    for command in (sweep, evaluate):
        command.add_argument("--episodes", type=int, metavar="N", help="default: 100; Atari: 30")
    evaluate.add_argument("--seed", type=int, default=0)
    evaluate.add_argument("--sample", action="store_true", help="draw actions from the policy")
    evaluate.add_argument("--max-steps", metavar="N", help="cut an episode there")
    evaluate.add_argument(
        "--info-metrics", nargs="*", metavar="NAME", help="report these entries of the info"
    )
    evaluate.add_argument("--env", help="play another environment that has the same spaces")
    evaluate.add_argument("--video", metavar="FILE.gif", help="also record one episode")
    evaluate.add_argument("--json", action="store_true", help="print the scores as JSON")

    export = add("export", commands.export, "write a run's policy as a file that needs only JAX")
    export.add_argument("--out", required=True, metavar="FILE")
    for command in (evaluate, export):
        command.add_argument("run_dir", metavar="RUN_DIR")
        command.add_argument("--best", action="store_true", help="the best policy, not the newest")

    plot = add("plot", commands.plot, "draw the learning curves of runs and sweeps")
    plot.add_argument("dirs", nargs="+", metavar="DIR")
    plot.add_argument("--out", required=True, metavar="FILE.png", help="or .svg or .pdf")
    plot.add_argument("--x", default="steps", metavar="steps|time")
    plot.add_argument("--metric", default="episode_return")

    profile = add("profile", commands.profile, "time a config on each kind of device", True)
    profile.add_argument("--seconds", type=float, default=3.0, help="on each; default: 3")

    add("presets", commands.list_presets, "list the tuned configs and their measured scores")
    return parser


def _split(words: Sequence[str]) -> tuple[list[str], dict[str, Any]]:
    """Plain words, and settings from `--name value`, `--name=value`, `--name` and `--no-name`."""
    plain, settings = [], {}
    pairs = itertools.pairwise([*words, "--"])
    for word, following in pairs:
        if not word.startswith("--"):
            plain.append(word)
            continue
        name, equals, text = word[2:].partition("=")
        if not equals and not following.startswith("--") and not name.startswith("no-"):
            text = next(pairs)[0]
        elif not equals:
            name, text = name.removeprefix("no-"), str(not name.startswith("no-"))
        if name in settings:
            raise ConfigError(f"--{name} is given twice")
        settings[name] = _none(yaml_text.parse(text, f"--{name}"))
    return plain, settings


def _grid(entries: Sequence[str]) -> dict[str, list[Any]]:
    grid = {}
    for entry in entries:
        name, equals, values = entry.partition("=")
        if not equals or name in grid:
            raise ConfigError(f"--grid takes each setting once, as in lr=1e-3,3e-4; got {entry!r}")
        grid[name] = [_none(x) for x in yaml_text.parse(f"[{values}]", f"--grid {name}")]
    return grid


def _none(value: Any) -> Any:
    return None if isinstance(value, str) and value.lower() == "none" else value


def parse(argv: Sequence[str] | None) -> argparse.Namespace:
    """A command that takes a config also gets its `source` and `settings`."""
    # The modules come first, so that the help shows their agents' settings.
    _add_import(early := _Parser(prog="jaxrl", add_help=False, allow_abbrev=False))
    given, words = early.parse_known_args(argv)
    for module in given.modules:
        import_module(module)
    args, rest = _parser().parse_known_args(words)
    if args.takes_config:
        sources, args.settings = _split(rest)
        if len(sources) != 1:
            raise ConfigError(
                "give one preset or YAML file, or a run to resume, as in `jaxrl train ppo-cartpole`"
            )
        args.source = sources[0]
    elif rest:
        raise ConfigError(f"unexpected argument {rest[0]!r}")
    args.grid = _grid(getattr(args, "grid", ()))
    return args
