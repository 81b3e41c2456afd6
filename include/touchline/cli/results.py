"""Commands that read the lake."""

from typing import Annotated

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
from touchline.cli.output import print_rows

app = typer.Typer()


@app.command()
def status(form: Output = Format.TABLE, folder: Folder = None) -> None:
    """Show what is ingested, published, stale, quarantined or failed."""
    from touchline.pipelines.status import status

    print_rows(status(open_workspace(folder)), form)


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
