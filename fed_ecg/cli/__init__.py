"""The `fed-ecg` command. Each subcommand imports what it needs only when it runs."""

import gc
import signal
import sys
from io import TextIOWrapper

import typer

from fed_ecg.cli import analyze, deploy, review, simulate
from fed_ecg.errors import FedEcgError
from fed_ecg.progress import show_progress

app = typer.Typer(
    help="Personalised, federated heartbeat classification. Research software, no medical device.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)
app.add_typer(simulate.commands)
app.add_typer(analyze.commands)
app.add_typer(review.commands)
app.add_typer(deploy.commands)


def main() -> None:
    for request in signal.Signals:  # unwind as for Ctrl-C, so that children end
        if request.name in ("SIGTERM", "SIGHUP") and signal.getsignal(request) != signal.SIG_IGN:
            signal.signal(request, lambda number, _: sys.exit(128 + number))
    gc.set_threshold(100_000)  # else importing torch spends a second on collecting
    if isinstance(sys.stdout, TextIOWrapper):  # a file's name may be in any encoding
        sys.stdout.reconfigure(errors="backslashreplace")
    show_progress()
    try:
        app()
    except (FedEcgError, OSError) as error:
        sys.exit(f"error: {error}")
    except ModuleNotFoundError as error:
        sys.exit(f"error: this command needs {error.name}; install fed-ecg with its dependencies")
    finally:
        gc.freeze()  # and as long again on the way out
