"""Giving each mapped column its declared type, and each unusable row its reason."""

from dataclasses import dataclass, replace

from touchline import sql
from touchline.errors import InputError
from touchline.ingest import keys, numbers, times, totals
from touchline.settings import Layout
from touchline.tables.schema import Column, Kind
from touchline.tables.source import Source
from touchline.tables.sources import (
    BASELINE,
    CONVERTS,
    PATHS,
    RETURNS,
    SOURCES,
    SPEND,
    TOUCHPOINTS,
    UNATTRIBUTED,
)

INTEGERS = {"TINYINT", "SMALLINT", "INTEGER", "BIGINT", "UTINYINT", "USMALLINT", "UINTEGER"}
FLOATS = {"FLOAT", "DOUBLE"}
SQL_TYPES = {
    Kind.ID: "VARCHAR",
    Kind.TEXT: "VARCHAR",
    Kind.INSTANT: "TIMESTAMPTZ",
    Kind.DATE: "DATE",
    Kind.NUMBER: "DOUBLE",
    Kind.FLAG: "BOOLEAN",
}
EXPECTED = {
    Kind.ID: "is a number too long to have kept its digits",
    Kind.TEXT: "is a number too long to have kept its digits",
    Kind.INSTANT: "is not a time from 1990 to 2099 (date_format can name its form)",
    Kind.DATE: "is not a date from 1990 to 2099 (date_format can name its form)",
    Kind.NUMBER: "is not a number",
    Kind.FLAG: "is not 1/0, true/false or yes/no",
}
# How databases and spreadsheets write "nothing". In a name these are just text.
NO_USER = "('NULL', '\\N')"
NO_VALUE = "('null', 'none', 'nan', 'na', 'n/a', '#n/a', '\\n', '-', '--')"
NO_ID = f"{NO_VALUE[:-1]}, 'undefined', '(not set)')"
FLAG_CLICK = Column("click", Kind.FLAG, "A click may be a count, or yes or no.")
# Excel shows a long number so, and saves no more of it.
ROUNDED = r"\d([.,]\d{1,5})?E\+\d+"


@dataclass(frozen=True)
class Parser:
    db: sql.Connection
    rows: str
    layout: Layout
    delimiter: str | None

    def parse(self, source: Source) -> str:
        """A query of the source's columns, in which integer ids stay integers.

        It has `_line`, `_fault`, and `_faulty`, which is quicker to filter on.
        """
        types = sql.columns(self.db, self.rows)
        present = [field for field in source.fields if field.name in types]
        further = [
            f for f in present if source.further and f.name not in SOURCES[source.name].names
        ]
        given = ", ".join(
            f"{_given(field, types[field.name], field in further)} AS {_cell(field)}"
            for field in present
        )
        cells = sql.view(self.db, f"SELECT {given}, _line, _fault FROM {self.rows}")
        types = sql.columns(self.db, cells)
        values = {field.name: f"NULL::{SQL_TYPES[field.kind]}" for field in source.fields}
        faults = {"_fault IS NOT NULL": "_fault"}
        marked = None
        amounts = self._marked(cells, [f for f in further if types[f"_{f.name}"] == "VARCHAR"])
        for field in present:
            stored = types[f"_{field.name}"]
            values[field.name] = self._value(cells, field, stored)
            if field in further:
                text = values[field.name]
                values[field.name] = self._tag(cells, field, stored, text, field.name in amounts)
            faults |= _faults(field, stored, field.required or field.name in source.never_blank)
            if field.kind == Kind.NUMBER and stored == "VARCHAR" and "currency" in values:
                marked = numbers.currency_in(_cell(field))
        if marked:
            values["currency"] = f"coalesce({values['currency']}, {marked})"
        if is_total := self._totals(source, cells, types, present):
            faults = {is_total: totals.SKIPPED} | faults
        if "end" in values:
            # A campaign's last day counts, and a test's last instant does not.
            too_soon = '"end" < start' if source.name == "campaigns" else '"end" <= start'
            faults[too_soon] = "'end is not after start'"
        if source is PATHS:
            faults["total_conversions = 0 AND total_conversion_value > 0"] = (
                "'has value but no conversions'"
            )
        if source is TOUCHPOINTS:
            faults[f"channel IS NULL AND NOT {CONVERTS}"] = "'channel is empty'"
        reasons = " ".join(
            f"WHEN {condition} THEN {reason}" for condition, reason in faults.items()
        )
        parsed = ", ".join(f"{value} AS {sql.name(name)}" for name, value in values.items())
        query = f"""SELECT {", ".join(map(sql.name, values))}, _line,
                CASE {reasons} END AS _fault, {" OR ".join(faults)} AS _faulty
            FROM (SELECT *, {parsed} FROM {cells})"""
        return totals.among_costs(query) if source is SPEND else query

    def _totals(
        self, source: Source, cells: str, types: dict[str, str], present: list[Column]
    ) -> str | None:
        """A condition for a spreadsheet's totals, in a source where they would pass for a row."""
        named = (f for f in present if f.kind in (Kind.ID, Kind.TEXT))
        labels = [_cell(f) for f in named if types[f"_{f.name}"] == "VARCHAR"]
        if labels and source in (RETURNS, PATHS):
            return totals.named(labels)
        # Any text may be a feature or a tag, so there it takes the last line. Every ad is scored.
        if labels and source.further and source.needed:
            [last] = sql.row(self.db, f"SELECT coalesce(max(_line), 0) FROM {cells}")
            return f"if(_line = {last}, {totals.named(labels)}, false)"
        return None

    def _value(self, cells: str, field: Column, stored: str) -> str:
        cell, zone = _cell(field), self.layout.timezone or "UTC"
        match field.kind:
            case Kind.ID | Kind.TEXT if stored in FLOATS:
                exact = 2**53 if stored == "DOUBLE" else 2**24
                return f"""CASE WHEN {cell} <> floor({cell}) THEN {cell}::VARCHAR
                    WHEN abs({cell}) < {exact} THEN {cell}::BIGINT::VARCHAR END"""
            case _ if stored == "VARCHAR" and keys.is_key(field):
                return keys.whole(cell)
            case Kind.ID | Kind.TEXT:
                return f"upper({cell})" if field.name == "currency" else cell
            case Kind.INSTANT:
                return self._instant(cells, field, stored)
            case Kind.DATE:
                day = sql.local_day(self._instant(cells, field, stored), zone)
                # Midnight, in whatever zone, stands for the date as written.
                return f"""CASE WHEN {cell} LIKE '____-__-___00:00:00%'
                    THEN try_cast(left({cell}, 10) AS DATE) ELSE {day} END"""
            case Kind.NUMBER if stored == "VARCHAR":
                amount = numbers.parse_amount(
                    self.db, cells, cell, field.name, self.layout.decimal, self.delimiter
                )
                if field.name != "click":
                    return amount
                return f"coalesce({amount}, ({self._value(cells, FLAG_CLICK, stored)})::INT)"
            case Kind.NUMBER:
                return f"{cell}::DOUBLE"
            case _ if stored == "VARCHAR":
                return f"""CASE WHEN {cell} IS NULL THEN false
                    WHEN lower({cell}) IN ('0', '0.0', 'false', 'f', 'no', 'n') THEN false
                    WHEN lower({cell}) IN ('1', '1.0', 'true', 't', 'yes', 'y') THEN true END"""
            case _ if stored == "BOOLEAN":
                return f"coalesce({cell}, false)"
            case _:
                return f"CASE coalesce({cell}, 0) WHEN 0 THEN false WHEN 1 THEN true END"

    def _tag(self, cells: str, field: Column, stored: str, text: str, marked: bool) -> str:
        """Text, and empty if blank. A column of amounts such as 1.234,5 is spelled as 1234.5."""
        if stored in FLOATS:  # a long number may be a measure here, not an id that lost its digits
            text = f"coalesce({text}, {_cell(field)}::VARCHAR)"
        if marked and stored == "VARCHAR" and self._holds_only_amounts(cells, text):
            amount = self._value(cells, replace(field, kind=Kind.NUMBER), stored)
            text = rf"regexp_replace(({amount})::VARCHAR, '\.0$', '')"
        return f"coalesce(({text})::VARCHAR, '')"

    def _holds_only_amounts(self, cells: str, text: str) -> bool:
        [found] = sql.row(
            self.db,
            f"""SELECT bool_and({numbers.is_amount("cell")})
            FROM (SELECT DISTINCT {text} AS cell FROM {cells})
            WHERE lower(cell) NOT IN {NO_VALUE}""",
        )
        return bool(found)

    def _marked(self, cells: str, fields: list[Column]) -> set[str]:
        """Those with a cell that has a decimal comma or a currency sign, found in one scan."""
        found = (rf"bool_or(regexp_matches({_cell(f)}, '\d,\d|\p{{Sc}}'))" for f in fields)
        marks = sql.row(self.db, f"SELECT {', '.join(found)} FROM {cells}") if fields else ()
        return {field.name for field, mark in zip(fields, marks, strict=True) if mark}

    def _instant(self, cells: str, field: Column, stored: str) -> str:
        cell, zone = _cell(field), self.layout.timezone or "UTC"
        if stored == "VARCHAR" or (stored in INTEGERS and self.layout.date_format):
            cell = f"{cell}::VARCHAR"
            return times.from_text(self.db, cells, cell, field.name, zone, self.layout.date_format)
        if stored.endswith(("TIME ZONE", "TZ_NS")):
            return f"{cell}::TIMESTAMPTZ"
        if stored.startswith(("TIMESTAMP", "DATE")):
            return times.from_local(cell, zone)
        return times.from_number(cell, zone)


def _cell(field: Column) -> str:
    return sql.name(f"_{field.name}")


def _given(field: Column, stored: str, further: bool) -> str:
    """The cell, null if blank: in its own type where that suits the field, else as trimmed text."""
    cell = sql.name(field.name)
    if field.name == "shares" and stored.startswith(("STRUCT", "MAP")):
        return f"to_json({cell})::VARCHAR"
    if stored.endswith(("]", ")")) and not stored.startswith(("DECIMAL", "ENUM")):
        raise InputError(f"{field.name} is nested ({stored[:80]}). Pick a part with `select`.")
    if stored in FLOATS and field.kind != Kind.DATE:
        return f"CASE WHEN NOT isnan({cell}) THEN {cell} END"
    suits = {
        Kind.ID: stored in INTEGERS,
        Kind.TEXT: further and stored in (*INTEGERS, "UBIGINT"),
        Kind.INSTANT: stored in INTEGERS or stored.startswith(("TIMESTAMP", "DATE")),
        Kind.NUMBER: stored in INTEGERS or stored.startswith(("DECIMAL", "UBIGINT")),
        Kind.FLAG: stored in INTEGERS or stored == "BOOLEAN",
    }
    if suits.get(field.kind):
        return cell
    text = f"{cell}::VARCHAR"
    # Trimming is slow, so it is kept for text that could need it.
    trimmed = f"""CASE WHEN {text} >= '!' AND {text} < '~' AND NOT suffix({text}, ' ')
            AND NOT suffix({text}, chr(160)) AND NOT suffix({text}, chr(0)) THEN {text}
        ELSE nullif(trim({text}, ' ' || chr(0) || chr(9) || chr(160) || chr(12288)), '') END"""
    if field.kind == Kind.TEXT:
        return trimmed
    blank = f"lower({text}) IN {NO_ID if field.kind == Kind.ID else NO_VALUE}"
    if field.kind == Kind.ID and field.required:
        blank = f"{text} IN {NO_USER}"
    return f"CASE WHEN NOT {blank} THEN {trimmed} END"


def _faults(field: Column, stored: str, required: bool) -> dict[str, str]:
    """SQL for each way in which the field can be unusable, and for what to say of it."""
    cell, value = _cell(field), sql.name(field.name)
    faults = {f"{cell} IS NULL": f"'{field.name} is empty'"} if required else {}

    def fault(condition: str, complaint: str) -> None:
        quoted = f"'{field.name} ' || to_json(left({cell}::VARCHAR, 80))::VARCHAR"
        faults[condition] = f"{quoted} || {sql.text(' ' + complaint)}"

    if field.kind in (Kind.ID, Kind.INSTANT) and stored == "VARCHAR":
        pattern = ROUNDED if field.kind == Kind.INSTANT else r"\d([.,]\d+)?[eE]\+\d+"
        fault(sql.matches(cell, pattern, f"contains({cell}, '+')"), EXPECTED[Kind.ID])
    if field.kind == Kind.ID and stored == "VARCHAR":
        fault(keys.is_float(cell, keys.AS_INEXACT_FLOAT), EXPECTED[Kind.ID])
    if field.kind in (Kind.ID, Kind.TEXT) and stored == "VARCHAR":
        fault(f"contains({cell}, chr(10))", "holds a line break")
        fault(f"contains({cell}, chr(65533))", "has bytes that do not decode (set `encoding`)")
        if field.name == "channel":
            fault(f"{cell} IN ('{UNATTRIBUTED}', '{BASELINE}')", "is a name that results use")
    else:
        usable = {
            Kind.INSTANT: times.plausible(value),
            Kind.DATE: f"year({value}) BETWEEN 1990 AND 2099",
            Kind.NUMBER: f"abs({value}) <= 1e15",
        }.get(field.kind, f"{value} IS NOT NULL")
        fault(f"{cell} IS NOT NULL AND NOT coalesce({usable}, false)", EXPECTED[field.kind])
        if field.kind == Kind.NUMBER:
            fault(
                f"{value} NOT BETWEEN {field.low} AND {field.high}",
                f"is not between {field.low:g} and {field.high:g}",
            )
    return faults
