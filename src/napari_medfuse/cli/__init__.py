"""The `medfuse` command."""

import argparse
import atexit
import gc
import os
import signal
import sys
from collections.abc import Sequence
from itertools import pairwise

from cyclopts import App, CycloptsError, Parameter
from pydantic import ValidationError

from napari_medfuse.cli.batch import batch_command
from napari_medfuse.cli.benchmark import benchmark
from napari_medfuse.cli.commands import fuse_command, score
from napari_medfuse.cli.demo import demo
from napari_medfuse.cli.printing import print_line
from napari_medfuse.cli.train import train
from napari_medfuse.errors import MedfuseError, explained
from napari_medfuse.methods import DEFAULT_METHOD, find_method


def _build(tokens: Sequence[str]) -> App:
    # The method decides which flags `fuse` and `batch` have, so it is picked out first.
    peek = argparse.ArgumentParser("medfuse", add_help=False, allow_abbrev=False)
    peek.add_argument("--method", "-m", nargs="?")
    named = peek.parse_known_args(tokens)[0].method if {"fuse", "batch"} & {*tokens[:1]} else None
    method = find_method(named or DEFAULT_METHOD)

    app = App(
        name="medfuse",
        help="Fuse medical images and score the result. For research, not for diagnosis.",
        default_parameter=Parameter(consume_multiple=True, negative_iterable=()),
        result_action="return_value",
    )
    for command in (demo, fuse_command(method), score, batch_command(method), benchmark, train):
        app.command(command)
    return app


def _run(tokens: Sequence[str]) -> None:
    # cyclopts has no flag whose value is optional.
    tokens = [
        "--register=rigid" if token == "--register" and after not in ("rigid", "affine") else token
        for token, after in pairwise([*tokens, ""])
    ]
    tokens = [  # "--levels 2,3", as the widget takes it
        piece
        for before, token in pairwise(["", *tokens])
        for piece in (token.split(",") if before == "--levels" else [token])
    ]
    try:
        _build(tokens)(tokens, print_error=False, exit_on_error=False)
    except CycloptsError as error:
        if isinstance(error.__cause__, ValidationError):
            with explained("Bad option", "See --help for the method's options."):
                raise error.__cause__ from None
        raise MedfuseError(f"{error} See --help.") from None


def main(tokens: Sequence[str] | None = None) -> int:
    tokens = sys.argv[1:] if tokens is None else tokens
    atexit.register(gc.freeze)  # a last collection of torch's objects takes half a second
    thresholds = gc.get_threshold()
    gc.set_threshold(*thresholds[:2], 200)  # and full ones while it loads take a fifth
    # `kill`, or a cluster's time limit, then clears up as Ctrl-C does.
    usual = signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        _run(tokens)
        sys.stdout.flush()
        return 0
    except BrokenPipeError:  # as after `| head`; Python would complain again on its way out
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    except (MedfuseError, OSError) as error:
        print_line(f"Error: {error}", sys.stderr)
    finally:
        signal.signal(signal.SIGTERM, usual)
        gc.set_threshold(*thresholds)
    return 1
