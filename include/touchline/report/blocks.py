"""What a page is made of. No block holds markup, so a name from the logs is only ever text."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import asdict, dataclass, field
from typing import Any, Literal

Block = dict[str, Any]
Row = Mapping[str, Any]
Format = (
    Literal["text", "channel", "badge", "code"]
    | Literal["count", "amount", "change", "ratio", "precise", "percent", "points"]
)
Style = Literal["line", "dashed", "dots", "rings", "band", "bars"]
MOST_ROWS = 5000


@dataclass(frozen=True)
class Column:
    name: str
    label: str
    format: Format = "text"
    bar: bool = False  # drawn, on one scale with the table's other bars
    shaded: bool = False
    interval: tuple[str, str] | None = None  # the columns of its two ends
    link: str | None = None  # the choice of this page that a cell sets


@dataclass(frozen=True)
class Series:
    name: str
    points: Sequence[Sequence[Any]]  # x and y; for a band, x, low and high
    style: Style = "line"
    colour: int | str = 0  # a place in the palette, a channel, "plain" or "muted"


@dataclass(frozen=True)
class Axis:
    label: str
    format: Format | Literal["date", "hour"] = "amount"
    from_zero: bool = True


@dataclass(frozen=True)
class Choice:
    """Something that the reader picks, and that the page is made again for."""

    name: str
    label: str
    options: Mapping[str, str]
    value: str


@dataclass
class Page:
    blocks: list[Block]
    choices: list[Choice] = field(default_factory=list)


def heading(text: str, about: str = "") -> Block:
    return {"kind": "heading", "text": text, "about": about}


def line(text: str, badge: str = "", page: str = "", **choices: str) -> Block:
    """A sentence, which may link to its evidence."""
    return {"kind": "line", "text": text, "badge": badge, "page": page, "choices": choices}


def empty(text: str, command: str = "") -> Block:
    return {"kind": "empty", "text": text, "command": command}


def figures(shown: Iterable[tuple[str, Any, Format]]) -> Block:
    return {
        "kind": "figures",
        "figures": [list(figure) for figure in shown if figure[1] is not None],
    }


def table(title: str, rows: Sequence[Row], *columns: Column, about: str = "") -> Block:
    """An empty column is left out. A row's bars take its `colour`, or its `channel`'s."""
    columns = tuple(c for c in columns if any(row.get(c.name) not in (None, "") for row in rows))
    names = [name for column in columns for name in (column.name, *(column.interval or ()))]
    colours = [row.get("colour", row.get("channel", "plain")) for row in rows[:MOST_ROWS]]
    about += f" These are the first {MOST_ROWS:,} of {len(rows):,}." * (len(rows) > MOST_ROWS)
    cells = [[row.get(name) for name in names] for row in rows[:MOST_ROWS]]
    shown = {
        "columns": list(map(asdict, columns)),
        "names": names,
        "rows": cells,
        "colours": colours,
    }
    return {"kind": "table", "title": title, "about": about, **shown}


def chart(title: str, x: Axis, y: Axis, series: Iterable[Series], about: str = "") -> Block:
    drawn = [vars(each) for each in series if each.points]
    return {
        "kind": "chart",
        "title": title,
        "about": about,
        "x": vars(x),
        "y": vars(y),
        "series": drawn,
    }


def tabs(label: str, views: Mapping[str, Sequence[Block]]) -> Block:
    return {"kind": "tabs", "label": label, "views": list(views.items())}


def beside(*blocks: Block) -> Block:
    return {"kind": "beside", "blocks": blocks}


def points(rows: Iterable[Row], *names: str) -> list[list[Any]]:
    return [[row[name] for name in names] for row in rows if row[names[1]] is not None]


def grouped(rows: Iterable[Row], name: str) -> dict[Any, list[Row]]:
    """In order of first appearance."""
    groups: dict[Any, list[Row]] = {}
    for row in rows:
        groups.setdefault(row[name], []).append(row)
    return groups


def chosen(asked: Mapping[str, str], name: str, label: str, options: Mapping[str, str]) -> Choice:
    """By default the first option."""
    value = asked.get(name, "")
    return Choice(name, label, options, value if value in options else next(iter(options)))
