"""Commands that make a workspace."""

import logging
from pathlib import Path
from typing import Annotated

import typer

from touchline import clock
from touchline.cli.options import Format, Output
from touchline.cli.output import print_rows, progress_bars

app = typer.Typer()
log = logging.getLogger(__name__)

NewFolder = Annotated[Path, typer.Argument(metavar="DIR", file_okay=False)]
USERS, DAYS, DEMO_DAYS, HOURLY_DAYS = 20_000, 60, 14, 4


@app.command()
def demo(folder: NewFolder = Path("demo"), form: Output = Format.TABLE) -> None:
    """Simulate a workspace, run every job on its last days, and write the report."""
    from touchline.pipelines import daily, hourly, verdicts, weekly
    from touchline.pipelines.period import period_credit
    from touchline.report.site import write_file
    from touchline.simulate import exports
    from touchline.workspace import Workspace

    workspace = Workspace.create(folder)
    if not (last := exports.simulated_until(workspace)):
        simulate(folder)
        last = clock.local_day(clock.now(), workspace.settings.timezone) - clock.DAY
    days = clock.days_from(last - (DEMO_DAYS - 1) * clock.DAY, last)
    with progress_bars() as track:
        daily.run(workspace, days, track=track)
        zone = workspace.settings.timezone
        mornings = [clock.named_cutoffs(f"{day}T11:00", zone)[0] for day in days[-HOURLY_DAYS:-1]]
        hourly.run(workspace, [*mornings, *clock.cutoffs(last, zone)], track=track)
        weekly.run(workspace, last, track=track)
    for verdict in verdicts.latest(workspace).to_pylist():
        log.info("%s. %s", verdict["campaign"], verdict["message"])
    summary = period_credit(workspace, days, ())
    print_rows(
        summary.select(["model", "channel", "conversions", "low", "high", "value", "roi"]), form
    )
    log.info("Open %s, or run `%s`.", write_file(workspace), workspace.command("up"))


@app.command()
def init(folder: NewFolder) -> None:
    """Make an empty workspace with a commented touchline.toml."""
    from touchline.workspace import Workspace

    workspace = Workspace.create(folder)
    inbox = workspace.settings.inbox  # which may be on S3, where it has no keys yet
    log.info("Drop your exports in %s/, then run:", inbox if "://" in inbox else workspace.inbox)
    log.info("  %s", workspace.command("run", "daily", "--date", "YYYY-MM-DD"))


@app.command()
def simulate(
    folder: NewFolder,
    market: Annotated[
        str,
        typer.Option(help="additive, funnel, fatigue, visits, retargeting or retargeting_holdout."),
    ] = "additive",
    users: Annotated[int, typer.Option(min=100)] = USERS,
    days: Annotated[int, typer.Option(min=1, max=3650, help="Whole days before today.")] = DAYS,
    seed: Annotated[int, typer.Option(min=0)] = 0,
) -> None:
    """Write simulated logs up to the present, with the truth beside them."""
    from touchline.simulate import exports
    from touchline.workspace import Workspace

    workspace = Workspace.create(folder)
    exports.simulate(workspace, market, users, days, seed)
    log.info("Simulated %s users over %s days in %s.", f"{users:,}", days, workspace.root)
