"""A file's rows before any meaning is given to them."""

import re
from dataclasses import dataclass, field
from typing import NamedTuple

from touchline import limits
from touchline.errors import InputError
from touchline.tables.schema import Kind

# The plain titles by which to know the header, each with its kind if it is read as it stands.
Wanted = dict[str, Kind | None]
EXCERPT_LENGTH = 120


class Broken(NamedTuple):
    """A stretch of a file that is not a row at all."""

    line: int
    reason: str
    content: str


def excerpt(row: str) -> str:
    """A row's start, quoted. It ends between words, since `forget` cannot tell part of an id."""
    if len(row) <= EXCERPT_LENGTH:
        return repr(row)
    return repr(re.sub(r"[^,;\t| ]*$", "...", row[:EXCERPT_LENGTH], count=1))


@dataclass(frozen=True)
class Raw:
    rows: str  # a relation with the file's columns and `_line`
    header: dict[str, str]  # each column of the relation, and its title in the file
    broken: list[Broken] = field(default_factory=list)
    delimiter: str | None = None
    typed: bool = False  # so scanning it again is cheaper than keeping a parsed copy
    written: str | None = None  # `rows` as the file spells them, if that differs

    @property
    def contents(self) -> str:
        return f"It has: {', '.join(filter(None, self.header.values()))[:500]}."

    def column(self, title: str) -> str | None:
        alike = [c for c, t in self.header.items() if plain(t) == plain(title) != "" or t == title]
        if len(alike) <= 1:
            return alike[0] if alike else None
        titles = [self.header[column] for column in alike]
        if titles.count(title) != 1:
            raise InputError(f"more than one column could be {title}: {titles}. Rename or map one.")
        return alike[titles.index(title)]


def plain(title: str) -> str:
    """A header without its case, spacing and punctuation."""
    return re.sub(r"[\W_]", "", title).casefold()


def find_header(rows: list[list[str]], wanted: Wanted) -> int:
    """The first row that names most of the `wanted` columns: exports often begin with a title."""
    return max(
        range(len(rows)),
        key=lambda n: (len(wanted.keys() & set(map(plain, rows[n]))), any(map(plain, rows[n])), -n),
    )


def by_position(titles: list[str]) -> dict[str, str]:
    """Titles may be blank or repeated, so columns are named by position."""
    limits.COLUMNS.check(len(titles))
    return {f"c{n}": title.strip() for n, title in enumerate(titles)}
