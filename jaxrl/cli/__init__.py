"""The command line. JAX is imported only by the commands that need it."""

import gc
import sys
import warnings
from collections.abc import Sequence

from jaxrl.cli.arguments import parse
from jaxrl.errors import ConfigError, RunError


def _complain(message: object) -> None:
    print(f"jaxrl: {message}", file=sys.stderr)


def main(argv: Sequence[str] | None = None) -> int:
    try:
        args = parse(argv)
        with warnings.catch_warnings():
            warnings.showwarning = lambda message, *_, **__: _complain(message)
            args.command(args)
    except BrokenPipeError:  # as from `| head`
        return 141
    except (ConfigError, RunError, OSError) as error:
        _complain(error)
        return 2 if isinstance(error, ConfigError) else 1
    except KeyboardInterrupt:
        return 130
    return 0


def command() -> int:
    """`main`, in a process of its own.

    Importing and tracing make a million objects that last. The garbage collector would otherwise
    walk through them again and again, and several times more at the exit.
    """
    gc.set_threshold(200_000)
    try:
        return main()
    finally:
        gc.freeze()
