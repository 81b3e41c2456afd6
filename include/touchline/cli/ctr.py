"""Commands for the click model."""

import logging
from pathlib import Path
from typing import Annotated, Any, Literal

import typer

from touchline.cli.options import (
    Columns,
    DateFormat,
    DecimalMark,
    Encoding,
    Format,
    MaxBadShare,
    Output,
    Zone,
    pairs,
)
from touchline.cli.output import print_frame, print_rows, progress_bars

app = typer.Typer()
ctr = typer.Typer(help="Train a click model, and score ads with it.", no_args_is_help=True)
app.add_typer(ctr, name="ctr")
logger = logging.getLogger(__name__)

Home = Annotated[Path, typer.Argument(metavar="DIR", help="A model's folder, or a workspace.")]
Version = Annotated[str | None, typer.Option(help="By default the champion.")]


@ctr.command()
def train(
    log: Annotated[Path, typer.Argument(help="A file or a folder, with a column `click`.")],
    out: Annotated[Path, typer.Option(metavar="DIR", help="It keeps every version.")],
    columns: Columns = None,
    roles: Annotated[
        list[str] | None,
        typer.Option("--role", metavar="COLUMN=ROLE", help="id, number, text or ignore."),
    ] = None,
    seed: Annotated[int | None, typer.Option(help="0 by default.")] = None,
    timezone: Zone = None,
    date_format: DateFormat = None,
    decimal: DecimalMark = None,
    encoding: Encoding = None,
    max_bad_share: MaxBadShare = None,
    form: Output = Format.TABLE,
) -> None:
    """Train the ensemble, and show how each model does on rows that it never saw."""
    import touchline

    chosen: dict[str, Any] = pairs(roles, "--role takes COLUMN=ROLE, such as ad_id=id")
    with progress_bars() as track:
        scores = touchline.train_ctr(
            log,
            out,
            columns=pairs(columns),
            roles=chosen,
            seed=seed,
            timezone=timezone,
            date_format=date_format,
            decimal=decimal,
            encoding=encoding,
            max_bad_share=max_bad_share,
            track=track,
        )
    print_frame(scores, form, digits=4)


@ctr.command()
def predict(
    home: Home,
    log: Annotated[Path, typer.Argument(help="Ads to score; it needs no clicks.")],
    rank: Annotated[
        bool, typer.Option("--rank", help="Rank each query's ads, as if each were shown first.")
    ] = False,
    by: Annotated[str | None, typer.Option(help="The query's column; query_id by default.")] = None,
    version: Version = None,
    columns: Columns = None,
    date_format: DateFormat = None,
    decimal: DecimalMark = None,
    encoding: Encoding = None,
    form: Output = Format.TABLE,
) -> None:
    """Print `ctr` for each row, in the log's order."""
    import touchline

    scored = touchline.predict_ctr(
        home,
        log,
        rank=rank,
        by=by,
        version=version,
        columns=pairs(columns),
        date_format=date_format,
        decimal=decimal,
        encoding=encoding,
    )
    print_frame(scored, form, digits=4)


@ctr.command()
def card(
    home: Home = Path(),
    table: Literal["scores", "calibration", "importance", "columns"] = "scores",
    version: Version = None,
    form: Output = Format.TABLE,
) -> None:
    """Show a version's model card."""
    import pyarrow as pa

    from touchline.pipelines.ctr.version import Version
    from touchline.pipelines.registry import Registry

    path = Registry.at(home, "ctr").path(version)
    own = Version(path).card
    span = f", from {own.first:%Y-%m-%d} to {own.last:%Y-%m-%d} UTC" if own.first else ""
    logger.info(f"Version {path.name}: {own.rows:,} rows{span}, seed {own.settings['seed']}.")
    logger.info("The whole card is %s.", path / "card.json")
    shifts = [{"column": name, "shift": shift} for name, shift in own.importance.items()]
    rows = shifts if table == "importance" else list(map(dict, getattr(own, table)))
    print_rows(pa.Table.from_pylist(rows), form, digits=4)


@ctr.command()
def versions(home: Home = Path(), form: Output = Format.TABLE) -> None:
    """List the versions, and say which is the champion."""
    from touchline.pipelines.registry import Registry

    print_rows(Registry.at(home, "ctr").listing(), form)


@ctr.command("rollback")
def rollback_in_folder(home: Home = Path()) -> None:
    """Undo the last promotion."""
    from touchline.pipelines.promotion import roll_back
    from touchline.pipelines.registry import Registry

    roll_back(Registry.at(home, "ctr"))
