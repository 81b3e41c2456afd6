"""Commands that run the jobs."""

import logging
from typing import Annotated

import typer

from touchline import clock
from touchline.cli.options import (
    FirstDay,
    Folder,
    LastDay,
    Models,
    OneDay,
    chosen_days,
    open_workspace,
)
from touchline.cli.output import progress_bars

app = typer.Typer()
run = typer.Typer(help="Run a job now, with no scheduler.", no_args_is_help=True)
app.add_typer(run, name="run")
log = logging.getLogger(__name__)


@run.command("daily")
def run_daily(
    day: OneDay = None,
    first: FirstDay = None,
    last: LastDay = None,
    models: Models = None,
    folder: Folder = None,
) -> None:
    """Ingest, check, attribute and publish one day or a range of days."""
    from touchline.pipelines import daily

    days = chosen_days(day, first, last)
    with progress_bars() as track:
        daily.run(open_workspace(folder), days, models or (), track)


@app.command()
def up(port: Annotated[int, typer.Option(min=1, max=65535)] = 8080, folder: Folder = None) -> None:
    """Run Airflow on this machine, over the workspace, until Ctrl-C."""
    from touchline.orchestration.local import serve

    serve(open_workspace(folder), port)


@app.command()
def accept(
    check: Annotated[str, typer.Argument(help="The name in the check's message.")],
    reason: Annotated[str, typer.Option(help="Why; it goes on the record.")],
    day: OneDay = None,
    first: FirstDay = None,
    last: LastDay = None,
    folder: Folder = None,
) -> None:
    """Let a failed check pass, on the record."""
    from touchline.pipelines.daily import audit

    days, workspace = chosen_days(day, first, last), open_workspace(folder)
    audit.accept(workspace, check, days, reason)
    log.info("Accepted %s on %s. Now run the blocked days again:", check, clock.describe(days))
    log.info("  %s", workspace.command("run", "daily", *clock.options(days)))
