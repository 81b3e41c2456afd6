"""Commands that read the lake."""

import logging
from pathlib import Path
from typing import Annotated, Literal

import typer

from touchline.cli.options import (
    FirstDay,
    Folder,
    Format,
    LastDay,
    Models,
    OneDay,
    Output,
    chosen_days,
    open_workspace,
)
from touchline.cli.output import print_rows, progress_bars

app = typer.Typer()


@app.command()
def status(form: Output = Format.TABLE, folder: Folder = None) -> None:
    """Show what is ingested, published, stale, quarantined or failed."""
    from touchline.pipelines.status import status

    print_rows(status(open_workspace(folder)), form)


@app.command()
def report(
    out: Annotated[
        Path | None, typer.Option(dir_okay=False, help="By default reports/report.html.")
    ] = None,
    folder: Folder = None,
) -> None:
    """Write the report as one HTML file, which opens offline."""
    from touchline.report.site import write_file

    logging.getLogger(__name__).info("The report is %s.", write_file(open_workspace(folder), out))


@app.command()
def credit(
    day: OneDay = None,
    first: FirstDay = None,
    last: LastDay = None,
    models: Models = None,
    form: Output = Format.TABLE,
    folder: Folder = None,
) -> None:
    """Show each channel's credit and ROI over a range of days, with intervals."""
    from touchline.pipelines.period import period_credit

    days = chosen_days(day, first, last)
    print_rows(period_credit(open_workspace(folder), days, models or ()), form)


@app.command()
def verdicts(
    day: OneDay = None,
    record: Annotated[bool, typer.Option("--record", help="How past verdicts fared.")] = False,
    form: Output = Format.TABLE,
    folder: Folder = None,
) -> None:
    """Show each A/B test's latest verdict."""
    from touchline.pipelines import verdicts

    workspace = open_workspace(folder)
    print_rows(
        verdicts.track_record(workspace) if record else verdicts.latest(workspace, day), form
    )


@app.command()
def plan(
    day: OneDay = None,
    method: Literal["curves", "linear"] = "curves",
    form: Output = Format.TABLE,
    folder: Folder = None,
) -> None:
    """Show the latest budget plan, and what it expects."""
    from touchline.pipelines.budget import reading

    workspace = open_workspace(folder)
    rows = reading.latest(workspace, day, method)
    if form is Format.TABLE:
        rows = rows.select([n for n in rows.column_names if rows[n].null_count < len(rows)])
    print_rows(rows, form)
    logging.getLogger(__name__).info("\n".join(reading.explanation(workspace, day, method)))


@app.command()
def backtest(
    first: FirstDay = None,
    last: LastDay = None,
    hour: Annotated[int, typer.Option(min=1, max=24, help="The local hour to forecast at.")] = 11,
    form: Output = Format.TABLE,
    folder: Folder = None,
) -> None:
    """Show each retention model's error on past days; by default the last seven with labels."""
    from touchline.pipelines.hourly.backtest import backtest

    days = chosen_days(None, first, last) if first or last else []
    with progress_bars() as track:
        rows = backtest(open_workspace(folder), days, hour, track)
    print_rows(rows, form)


@app.command()
def show(
    table: Annotated[str, typer.Argument(help="Such as channel_credit or quarantine.")],
    day: OneDay = None,
    form: Output = Format.TABLE,
    folder: Folder = None,
) -> None:
    """Print a table: every date, or one."""
    from touchline.pipelines.query import show

    print_rows(show(open_workspace(folder), table, day), form)


@app.command()
def query(
    statement: Annotated[str, typer.Argument(metavar="SQL", help="In DuckDB's dialect.")],
    form: Output = Format.TABLE,
    folder: Folder = None,
) -> None:
    """Run a read-only query over the lake's tables."""
    from touchline.pipelines.query import query

    print_rows(query(open_workspace(folder), statement), form)
