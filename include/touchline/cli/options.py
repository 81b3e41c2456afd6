"""Options that several commands share."""

from datetime import date, datetime
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from touchline import clock
from touchline.errors import InputError

if TYPE_CHECKING:
    from touchline.workspace import Workspace


class Format(StrEnum):
    TABLE = "table"
    CSV = "csv"
    JSON = "json"


def _day(text: str) -> date:
    try:
        return date.fromisoformat(text)
    except ValueError:
        raise typer.BadParameter(f"{text!r} is not a day such as 2026-03-02.") from None


def _day_option(flag: str, about: str) -> Any:
    return typer.Option(flag, parser=_day, metavar="YYYY-MM-DD", help=about)


Folder = Annotated[
    Path | None,
    typer.Option("--workspace", help="By default TOUCHLINE_WORKSPACE, else the current folder."),
]
Output = Annotated[Format, typer.Option("--format", help="csv and json have full precision.")]
Models = Annotated[list[str] | None, typer.Option("--model", help="A model; may be repeated.")]
Columns = Annotated[
    list[str] | None, typer.Option("--column", metavar="OURS=THEIRS", help="May be repeated.")
]
Zone = Annotated[str | None, typer.Option(help="Of times that name none.")]
DateFormat = Annotated[str | None, typer.Option(help="Such as %d/%m/%Y.")]
DecimalMark = Annotated[str | None, typer.Option(help="The decimal mark.")]
Encoding = Annotated[str | None, typer.Option(help="Detected by default.")]
MaxBadShare = Annotated[float | None, typer.Option(help="0.01 by default.")]
OneDay = Annotated[date | None, _day_option("--date", "The day of the data.")]
UsedUntil = Annotated[date, _day_option("--date", "The last day of data that it uses.")]
FirstDay = Annotated[date | None, _day_option("--from", "The first day of a range.")]
LastDay = Annotated[date | None, _day_option("--to", "The last day of a range; it counts.")]


def open_workspace(folder: Path | None) -> Workspace:
    from touchline.workspace import Workspace

    return Workspace.open(folder)


def chosen_days(day: date | None, first: date | None, last: date | None) -> list[date]:
    if day and not first and not last:
        return [day]
    if day or not first or not last:
        raise InputError("Give either --date, or both --from and --to.")
    if first > last:
        raise InputError(f"--from {first} is after --to {last}.")
    return clock.days_from(first, last)


def chosen_hours(
    hour: str | None, first: str | None, last: str | None, zone: str
) -> list[datetime]:
    if hour and not first and not last:
        return clock.named_cutoffs(hour, zone)
    if hour or not first or not last:
        raise InputError("Give either --hour, or both --from and --to.")
    start, end = clock.named_cutoffs(first, zone)[0], clock.named_cutoffs(last, zone)[-1]
    if start > end:
        raise InputError(f"--from {first} is after --to {last}.")
    return clock.cutoffs_between(start, end, zone)


def pairs(
    given: list[str] | None, form: str = "--column takes OURS=THEIRS, such as user_id=CUSTOMERID"
) -> dict[str, str]:
    parts = [text.partition("=") for text in given or ()]
    if lone := [name for name, _, value in parts if not value]:
        raise InputError(f"{form}, not {lone[0]!r}.")
    return {name.strip(): value.strip() for name, _, value in parts}
