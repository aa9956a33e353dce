"""The `tunbridge` command. Results go to standard output, and all else to standard error.

Each command imports its models when it runs, so that `--help` answers at once.
"""

import os
import sys
import warnings
from collections.abc import Sequence

import cyclopts

from tunbridge import __version__
from tunbridge.cli.classify import classify
from tunbridge.cli.cluster import cluster
from tunbridge.cli.demo import demo
from tunbridge.cli.hmm import hmm
from tunbridge.cli.infer import infer
from tunbridge.cli.network import convert, learn, query
from tunbridge.cli.predict import predict
from tunbridge.cli.regress import regress
from tunbridge.cli.retention import retention
from tunbridge.cli.suggest import suggest
from tunbridge.cli.terminal import say
from tunbridge.cli.topics import topics
from tunbridge.runtime.errors import InputError

BAD_INPUT, INTERRUPTED = 2, 130


def main(arguments: Sequence[str] | None = None) -> int:
    app = cyclopts.App(
        name="tunbridge",
        help="Bayesian learning from tables, sequences, texts and programs.",
        version=__version__,
        default_parameter=cyclopts.Parameter(negative=()),
    )
    fitting = classify, cluster, hmm, topics, regress, retention
    for command in (*fitting, predict, infer, suggest, demo):
        app.command(command)
    network = cyclopts.App(name="network", help="Query, learn and convert Bayesian networks.")
    for action in (query, learn, convert):
        network.command(action)
    app.command(network)
    notes: dict[str, None] = {}  # each once, in order

    def remember(message: Warning | str, *_: object, **__: object) -> None:
        notes["note: " + str(message).replace("\n- ", " ")] = None

    try:
        with warnings.catch_warnings():
            warnings.showwarning = remember
            run, bound, _ = app.parse_args(arguments, exit_on_error=False, print_error=False)
            run(*bound.args, **bound.kwargs)
            sys.stdout.flush()
    except (InputError, cyclopts.CycloptsError) as error:
        say(" ".join([f"error: {error}", *(f"({note})" for note in notes)]))
        return BAD_INPUT
    except KeyboardInterrupt:
        return INTERRUPTED
    except BrokenPipeError:  # the reader, such as `head`, has seen enough
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    for note in notes:
        say(note)
    return 0
