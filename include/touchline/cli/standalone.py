"""Commands that need no workspace."""

import logging
from pathlib import Path
from typing import Annotated, Literal

import typer

from touchline.cli.options import (
    Columns,
    DateFormat,
    DecimalMark,
    Encoding,
    Format,
    MaxBadShare,
    Models,
    Output,
    Zone,
    pairs,
)
from touchline.cli.output import print_frame

app = typer.Typer()


@app.command()
def attribute(
    log: Annotated[Path, typer.Argument(help="Touchpoints, in a file or a folder; or paths.")],
    conversions: Annotated[Path | None, typer.Option(help="If they are not in the log.")] = None,
    identities: Annotated[Path | None, typer.Option(help="Anonymous ids and their users.")] = None,
    spend: Annotated[Path | None, typer.Option(help="Adds cost, roi and cpa.")] = None,
    holdouts: Annotated[Path | None, typer.Option(help="Randomised tests.")] = None,
    lift_tests: Annotated[Path | None, typer.Option(help="Other tests' results.")] = None,
    activity: Annotated[Path | None, typer.Option(help="Lists untouched people.")] = None,
    models: Models = None,
    normalize: Annotated[
        Literal["conversion", "global"], typer.Option(help="ChannelAttribution's way is global.")
    ] = "conversion",
    intervals: Annotated[bool, typer.Option("--intervals", help="Add 90% intervals.")] = False,
    seed: Annotated[int | None, typer.Option(help="0 by default.")] = None,
    table: Annotated[
        str | None, typer.Option(help="Print what was learned, such as transitions.")
    ] = None,
    by: Literal["channel", "campaign", "conversion"] = "channel",
    lookback_days: Annotated[float | None, typer.Option(help="30 by default.")] = None,
    view_lookback_days: Annotated[float | None, typer.Option(help="The same, for views.")] = None,
    columns: Columns = None,
    timezone: Zone = None,
    date_format: DateFormat = None,
    decimal: DecimalMark = None,
    encoding: Encoding = None,
    max_bad_share: MaxBadShare = None,
    settings: Annotated[Path | None, typer.Option(help="A touchline.toml to follow.")] = None,
    form: Output = Format.TABLE,
) -> None:
    """Credit one log's conversions to its channels."""
    import touchline

    frame = touchline.attribute(
        log,
        conversions,
        models=models or None,
        lookback_days=lookback_days,
        view_lookback_days=view_lookback_days,
        identities=identities,
        spend=spend,
        holdouts=holdouts,
        lift_tests=lift_tests,
        activity=activity,
        by=by,
        normalize=normalize,
        intervals=intervals,
        seed=seed,
        table=table,
        columns=pairs(columns),
        timezone=timezone,
        date_format=date_format,
        decimal=decimal,
        encoding=encoding,
        max_bad_share=max_bad_share,
        settings=settings,
    )
    if form is Format.TABLE and len(frame):
        frame = frame.dropna(axis="columns", how="all")
    print_frame(frame, form)


@app.command()
def budget(
    table: Annotated[
        Path, typer.Argument(help="With channel, roi, max_spend and maybe min_spend.")
    ],
    total: Annotated[float, typer.Option(help="The most to spend.")],
    columns: Columns = None,
    decimal: DecimalMark = None,
    encoding: Encoding = None,
    form: Output = Format.TABLE,
) -> None:
    """Share out a total among channels by their ROI, within floors and caps."""
    import touchline

    plan = touchline.allocate_budget(
        table, total, columns=pairs(columns), decimal=decimal, encoding=encoding
    )
    print_frame(plan, form)
    if (left := total - plan["budget"].sum()) >= 0.01:
        why = "every channel with a positive ROI is at its max_spend"
        logging.getLogger(__name__).info(f"{left:,.2f} is left unspent: {why}.")
