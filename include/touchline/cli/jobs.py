"""Commands that run the jobs."""

import logging
from typing import Annotated, Any, Literal

import typer

from touchline import clock
from touchline.cli.options import (
    FirstDay,
    Folder,
    Format,
    LastDay,
    Models,
    OneDay,
    Output,
    UsedUntil,
    chosen_days,
    chosen_hours,
    open_workspace,
)
from touchline.cli.output import print_rows, progress_bars

app = typer.Typer()
run = typer.Typer(help="Run a job now, with no scheduler.", no_args_is_help=True)
app.add_typer(run, name="run")
log = logging.getLogger(__name__)


def _hour_option(flag: str, about: str) -> Any:
    return typer.Option(flag, metavar="YYYY-MM-DDTHH:00", help=about)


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


@run.command("hourly")
def run_hourly(
    hour: Annotated[str | None, _hour_option("--hour", "The cut-off, in local time.")] = None,
    first: Annotated[str | None, _hour_option("--from", "The first cut-off of a range.")] = None,
    last: Annotated[str | None, _hour_option("--to", "The last one; it counts.")] = None,
    campaigns: Annotated[
        list[str] | None, typer.Option("--campaign", help="Only this one; may be repeated.")
    ] = None,
    retrain: Annotated[
        bool, typer.Option("--retrain", help="Though the day already has its models.")
    ] = False,
    folder: Folder = None,
) -> None:
    """Roll up each campaign, forecast its retention and judge its A/B test."""
    from touchline.pipelines import hourly

    workspace = open_workspace(folder)
    hours = chosen_hours(hour, first, last, workspace.settings.timezone)
    with progress_bars() as track:
        hourly.run(workspace, hours, campaigns or (), track, retrain)


@run.command("weekly")
def run_weekly(
    day: UsedUntil,
    parts: Annotated[
        list[str] | None, typer.Option("--part", help="Only ctr, budget or bids; may be repeated.")
    ] = None,
    total: Annotated[float | None, typer.Option(help="Next week's budget.")] = None,
    scenario: Annotated[str | None, typer.Option(help="total, target_roi or target_cpa.")] = None,
    target: Annotated[float | None, typer.Option(help="That ROI, or cost per acquisition.")] = None,
    model: Annotated[str | None, typer.Option(help="The attribution model to plan by.")] = None,
    max_change: Annotated[float | None, typer.Option(help="0.3 by default.")] = None,
    folder: Folder = None,
) -> None:
    """Retrain the click model, plan next week's budget, and set lift-based bids."""
    from touchline.pipelines import weekly

    budget = {"total": total, "scenario": scenario, "target": target, "model": model}
    workspace = weekly.overridden(open_workspace(folder), **budget, max_change=max_change)
    with progress_bars() as track:
        weekly.run(workspace, day, parts or (), track)


@run.command("maintenance")
def run_maintenance(folder: Folder = None) -> None:
    """Expire old rows, prune old models, and compact and vacuum the tables."""
    from touchline.pipelines import maintenance

    with progress_bars() as track:
        maintenance.run(open_workspace(folder), track)


@app.command()
def forget(
    users: Annotated[list[str], typer.Argument(metavar="USER...", help="As in the logs.")],
    folder: Folder = None,
    form: Output = Format.TABLE,
) -> None:
    """Erase people from the lake and its history, for good, and keep them out of later ingests."""
    from touchline.pipelines import forget

    with progress_bars() as track:
        erased = forget.forget(open_workspace(folder), users, track)
    print_rows(erased, form)


@app.command()
def rollback(
    model: Annotated[Literal["ctr", "lift"], typer.Argument()], folder: Folder = None
) -> None:
    """Undo the last promotion of one of the workspace's models."""
    from touchline.pipelines.promotion import roll_back
    from touchline.pipelines.registry import Registry

    roll_back(Registry.at(open_workspace(folder).root, model))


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
    from touchline.pipelines import audit

    days, workspace = chosen_days(day, first, last), open_workspace(folder)
    audit.accept(workspace, check, days, reason)
    log.info("Accepted %s on %s.", check, clock.describe(days))
    log.info("`%s` gives the command that runs what it blocked.", workspace.command("status"))
