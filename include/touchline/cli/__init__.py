"""The `touchline` command. Each command imports what it needs, so that `--help` is instant."""

import io
import logging
import sys

import typer

from touchline.cli import ctr, jobs, results, standalone, workspaces
from touchline.errors import TouchlineError

app = typer.Typer(
    help="Turn a growth team's raw logs into decisions.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode="markdown",
)
for commands in (workspaces, jobs, results, standalone, ctr):
    app.add_typer(commands.app)


class _Messages(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        # Looked up each time: a progress bar swaps the stream, to keep itself at the bottom.
        print(record.getMessage(), file=sys.stderr)


def main(arguments: list[str] | None = None) -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(encoding="utf-8")
    logger = logging.getLogger("touchline")
    logger.handlers, logger.propagate = [_Messages()], False
    logger.setLevel(logging.INFO)
    try:
        app(arguments, prog_name="touchline")
    except (TouchlineError, OSError) as error:
        logger.error("Error: %s", error)
        sys.exit(getattr(error, "exit_status", 1))
