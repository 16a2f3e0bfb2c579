"""The `keras_reid` command."""

import io
import sqlite3
import sys
from collections.abc import Sequence

from keras_reid import __version__
from keras_reid.cli.commands import COMMANDS
from keras_reid.cli.printing import print_help, print_usage
from keras_reid.console import log
from keras_reid.errors import InputError, Rejected, suggestion
from keras_reid.settings.parse import read_words

HELP = {"-h", "--help", "help"}
FAILED, BAD_INPUT, REJECTED, INTERRUPTED = 1, 2, 3, 130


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
            COMMANDS[name](read_words([word.replace("--dry-run", "dry_run=true") for word in words]))
    except InputError as error:
        log(f"Error: {error}")
        return BAD_INPUT
    except Rejected as error:
        log(str(error))
        return REJECTED
    except (OSError, sqlite3.OperationalError) as error:
        log(f"Error: {error}. Finished work is kept: put this right and run the command again.")
        return FAILED
    except KeyboardInterrupt:
        log("Interrupted. Finished work is kept.")
        return INTERRUPTED
    return 0
