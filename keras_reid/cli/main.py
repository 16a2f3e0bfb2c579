"""The `keras_reid` command."""

import io
import signal
import sqlite3
import sys
import threading
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress

from keras_reid import __version__
from keras_reid.cli.commands import COMMANDS
from keras_reid.cli.printing import print_help, print_usage
from keras_reid.console import log
from keras_reid.errors import InputError, Rejected, suggestion
from keras_reid.files import clear_leftovers
from keras_reid.settings.parse import read_words

HELP = {"-h", "--help", "help"}
FAILED, BAD_INPUT, REJECTED, SIGNALLED = 1, 2, 3, 128
STOP_SIGNALS = [number for number in signal.Signals if number.name in ("SIGTERM", "SIGHUP")]


@contextmanager
def _unwinding_on_signals() -> Iterator[None]:
    """Treat SIGTERM and SIGHUP as Ctrl-C, so that scratch folders are removed. One that is ignored stays so."""

    def interrupt(number: int, _: object) -> None:
        raise KeyboardInterrupt(number)

    with ExitStack() as restore:
        for number in STOP_SIGNALS if threading.current_thread() is threading.main_thread() else ():
            if signal.getsignal(number) == signal.SIG_DFL:
                restore.callback(signal.signal, number, signal.signal(number, interrupt))
        yield


def main(arguments: Sequence[str] | None = None) -> int:
    name, *words = list(sys.argv[1:] if arguments is None else arguments) or ["--help"]
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # A name that the terminal cannot show is no failure.
    try:
        if name == "--version":
            print(__version__)
        elif name in HELP:
            print_usage({name: command.summary for name, command in COMMANDS.items()})
        elif name not in COMMANDS:
            raise InputError(f"There is no command '{name}'. {suggestion(name, list(COMMANDS))}")
        elif HELP & set(words):
            print_help(name, COMMANDS[name].summary, COMMANDS[name].schema)
        else:
            with _unwinding_on_signals():
                clear_leftovers()
                COMMANDS[name](read_words(["dry_run=true" if word == "--dry-run" else word for word in words]))
    except InputError as error:
        log(f"Error: {error}")
        return BAD_INPUT
    except Rejected as error:
        log(str(error))
        return REJECTED
    except (OSError, sqlite3.OperationalError) as error:
        log(f"Error: {error}. Finished work is kept: put this right and run the command again.")
        return FAILED
    except KeyboardInterrupt as interrupt:
        with suppress(OSError):  # After SIGHUP there may be no terminal.
            log("Interrupted. Finished work is kept.")
        return SIGNALLED + (interrupt.args[0] if interrupt.args else signal.SIGINT)
    return 0
