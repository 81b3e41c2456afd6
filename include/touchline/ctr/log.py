"""A click log as relations, and the SQL that turns its text into keys, values and texts."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Self

from touchline import sql
from touchline.ctr.roles import Column, number
from touchline.engine import Engine
from touchline.tables.ads import AD_LOGS, AD_PROFILES

MISSING = 2**64 - 1
# What pandas and spreadsheets make of a whole number still names the same id. 007 is not 7.
WHOLE_NUMBER = r"(0|[1-9]\d*)(\.0+)?|\d(\.\d+)?[eE]\+\d+|\d\.\d+[eE]\d+"
TRUE, FALSE = ("true", "True", "TRUE"), ("false", "False", "FALSE")
POSITION, DEPTH, USER = "position", "depth", "user_id"
# No column of a log has a space in its name.
RELATIVE, HOUR, WEEKDAY = "relative position", "hour of day", "day of week"
LABELS = "click, coalesce(impression, 1) AS impression, epoch_us(timestamp) AS time"


def key(cell: str) -> str:
    """An id as 64 bits: itself if it is a whole number, else a digest that no release changes."""
    flag = f"CASE WHEN {cell} IN {TRUE} THEN 1 WHEN {cell} IN {FALSE} THEN 0 END::UBIGINT"
    text = f"if({cell} LIKE '-%.0', ({cell})[:-3], {cell})"
    return f"""CASE WHEN coalesce({cell}, '') = '' THEN {MISSING}::UBIGINT ELSE coalesce(
        CASE WHEN regexp_full_match({cell}, '{WHOLE_NUMBER}') THEN try_cast({cell} AS UBIGINT) END,
        {flag}, md5_number_lower({text})
    ) END"""


@dataclass(frozen=True)
class ClickLog:
    db: sql.Connection
    rows: str  # `ad_logs`: file, line, click, impression, timestamp, and any columns of text
    tokens: str | None = None  # `ad_tokens`
    profiles: str | None = None  # `ad_profiles`
    zone: str = "UTC"
    engine: Engine = field(default_factory=Engine)  # which counts and scores

    def where(self, condition: str) -> Self:
        return replace(self, rows=f"(FROM {self.rows} WHERE {condition})")

    @cached_property
    def own_names(self) -> list[str]:
        return [name for name in sql.columns(self.db, self.rows) if name not in AD_LOGS.table.names]

    @cached_property
    def names(self) -> list[str]:
        """The columns to learn from: the log's own, and those of the profiles."""
        profiled = AD_PROFILES.names[1:] if self.profiles and USER in self.own_names else []
        return list(dict.fromkeys([*self.own_names, *profiled]))

    @cached_property
    def with_tokens(self) -> list[str]:
        query = f"SELECT DISTINCT field FROM {self.tokens} ORDER BY 1"
        return [name for (name,) in self.db.execute(query).fetchall()] if self.tokens else []

    @cached_property
    def wide(self) -> str:
        """The rows with their users' profiles."""
        if not (added := self.names[len(self.own_names) :]):
            return self.rows
        return f"""(SELECT ad.*, {", ".join(f"profile.{name}" for name in added)}
            FROM {self.rows} ad LEFT JOIN (
                SELECT {key(f"{USER}::VARCHAR")} AS key, min(COLUMNS({sql.texts(added)}))
                FROM {self.profiles} GROUP BY 1
            ) profile ON profile.key = {key(f"ad.{USER}")})"""

    def encoded(self, columns: list[Column], labelled: bool = True) -> str:
        """file, line, any LABELS, and `key NAME`, `value NAME` or `text NAME` for the columns."""
        cells = dict.fromkeys([POSITION, DEPTH], "NULL::VARCHAR")
        cells |= {name: sql.name(name) for name in self.names}
        position, depth = number(cells[POSITION]), number(cells[DEPTH])
        local = f"timezone({sql.text(self.zone)}, timestamp)"
        cells |= {
            RELATIVE: f"round(({depth} - {position}) / nullif({depth}, 0), 2)::VARCHAR",
            HOUR: f"hour({local})::VARCHAR",
            WEEKDAY: f"isodow({local})::VARCHAR",
        }
        selected = ["file", "line", *[LABELS] * labelled]
        for column in columns:
            cell = cells.get(column.name, "NULL::VARCHAR")
            forms = {"key": key(cell)} if column.role in ("id", "text") else {}
            forms |= {"value": number(cell)} if column.numeric else {}
            forms |= {"text": cell} if column.role == "text" and not column.tokens else {}
            selected += [f"{how} AS {sql.name(f'{f} {column.name}')}" for f, how in forms.items()]
        return f"(SELECT {', '.join(selected)} FROM {self.wide})"

    def with_texts(self, encoded: str, columns: list[Column]) -> str:
        """Encoded rows, with `text NAME` from the token files."""
        texts, joins = ["ad.*"], []
        for n, name in enumerate(c.name for c in columns if c.tokens and c.role != "number"):
            texts.append(f"t{n}.tokens AS {sql.name(f'text {name}')}")
            joins.append(
                f"""LEFT JOIN (
                    SELECT {key("id")} AS key, min(tokens) AS tokens FROM {self.tokens}
                    WHERE field = {sql.text(name)} GROUP BY 1
                ) t{n} ON t{n}.key = ad.{sql.name(f"key {name}")}"""
            )
        return f"(SELECT {', '.join(texts)} FROM {encoded} ad {' '.join(joins)})"
