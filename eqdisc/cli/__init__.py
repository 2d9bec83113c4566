"""The `eqdisc` command. Each subcommand is a module with `describe(parser)` and `run(arguments)`.

These modules import what is slow only when they run, so that help and mistakes are answered at once.
"""

import argparse
import atexit
import gc
import io
import os
import signal
import sys
import threading
from collections.abc import Sequence
from contextlib import suppress
from importlib import import_module
from typing import NoReturn

from eqdisc import __version__
from eqdisc.cli.arguments import Parser
from eqdisc.errors import EqdiscError

COMMANDS = {
    "fit": "find the equations behind your files",
    "train": "fit a model to a built-in system",
    "validate": "forecast other files with a finished run, and give the error",
    "simulate": "solve the equations of a finished run, and write CSV",
    "plan": "say what to measure: for a wanted accuracy, or after a run",
    "paper": "redo the paper's figures and examples",
}


def main(*command: str) -> NoReturn:
    """The whole of a process: `command`, then its arguments."""
    if isinstance(sys.stdout, io.TextIOWrapper):  # a console may lack a name's letters
        sys.stdout.reconfigure(errors="backslashreplace")
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    # On a full disk TensorBoard's writing thread dies with an error, which its next caller then raises again.
    threading.excepthook = lambda died: issubclass(died.exc_type, OSError) or threading.__excepthook__(died)
    # Importing torch makes a million objects. Searching them for garbage meanwhile would take a second.
    gc.set_threshold(100_000)
    status: list[int] = []
    atexit.register(_leave, status)  # the first to be registered is the last to run
    status.append(run([*command, *sys.argv[1:]]))
    sys.exit(status[0])


def _leave(status: Sequence[int]) -> None:
    """End the process without taking those objects apart, which would take two seconds more."""
    for code in status:
        for stream in (sys.stdout, sys.stderr):
            with suppress(OSError):
                stream.flush()
        os._exit(code)


def run(argv: Sequence[str]) -> int:
    """Carry out a command line, and return its exit status."""
    try:
        chosen = _chooser().parse_args(argv[:1] or ["--help"]).command
        command = import_module(f"eqdisc.cli.{chosen}")
        parser = Parser(f"eqdisc {chosen}", COMMANDS[chosen].capitalize() + ".")
        command.describe(parser)
        command.run(parser.parse_intermixed_args(argv[1:]))
    except EqdiscError as error:
        return _failed(str(error), 1)
    except KeyboardInterrupt as stop:
        return _failed(" ".join(["Interrupted.", *getattr(stop, "__notes__", ())]), 130)
    except BrokenPipeError:  # as after `| head`
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 141
    except OSError as error:
        place = error.filename or "The output"
        return _failed(f"{place}: {error.strerror}. Check the path, its permissions and the free space.", 1)
    except MemoryError:
        return _failed("The memory ran out. Use fewer rows or states, or a smaller model.", 1)
    return 0


def _chooser() -> Parser:
    listing = "".join(f"  {name:10}{purpose}\n" for name, purpose in COMMANDS.items())
    parser = Parser("eqdisc", "Differential equations from trajectories, with evidence of how far to trust them.")
    parser.usage, parser.epilog = "eqdisc COMMAND [--help] ...", f"commands:\n{listing}"
    parser.add_argument("command", choices=COMMANDS, metavar="COMMAND", help=argparse.SUPPRESS)
    parser.add_argument("--version", action="version", version=f"eqdisc {__version__}")
    return parser


def _failed(message: str, status: int) -> int:
    print("eqdisc:", " ".join(message.splitlines()), file=sys.stderr)
    return status
