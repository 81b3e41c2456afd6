"""Finding a source's columns in a file: by title, by `columns`, or by a `select` expression."""

import re
from collections.abc import Collection

from touchline import sql
from touchline.errors import InputError, MissingColumnsError, unknown
from touchline.ingest import numbers
from touchline.ingest.expressions import Expression
from touchline.ingest.raw import Raw, Wanted, plain
from touchline.settings import Layout
from touchline.tables.ads import AD_LOGS
from touchline.tables.schema import Kind, further_name
from touchline.tables.source import Source
from touchline.tables.sources import CONVERSIONS, USER_TAGS

# Were a column of amounts with such a title passed over, every conversion would be worth 0.
LIKE_VALUE = re.compile("value|revenue|amount|total|price|sales|umsatz|betrag|金额")
SEEN_ROWS = 1000


def check_layout(source: Source, layout: Layout) -> None:
    for field in (*layout.columns, *layout.select):
        if field in source.names:
            continue
        if not source.further:
            raise unknown(f"{source.name} column", field, source.names)
        if field != further_name(field):
            raise InputError(f"Call the {source.name} column {field!r} {further_name(field)!r}.")


def with_further_columns(raw: Raw, source: Source, layout: Layout) -> tuple[Source, Layout]:
    """Those that the layout names, and the file's other ones. Naming tags leaves the rest out."""
    named = [name for name in (*layout.columns, *layout.select) if name not in source.names]
    source = source.widened(dict.fromkeys(named))
    if not source.further or (named and source.name == USER_TAGS.name):
        return source, layout
    taken = wanted_titles(source, layout)
    if source.name == AD_LOGS.name:  # a column that only `where` reads is still a feature
        taken = wanted_titles(source, layout.model_copy(update={"where": None}))
    titles: dict[str, str] = {}
    for title in raw.header.values():
        if title and plain(title) not in taken:
            if (name := further_name(title)) in titles:
                raise InputError(f"the columns {titles[name]!r} and {title!r} are too much alike.")
            titles[name] = title
    return source.widened(titles), layout.model_copy(update={"columns": layout.columns | titles})


def wanted_titles(source: Source, layout: Layout) -> Wanted:
    kinds: dict[str, set[Kind]] = {plain(name): set() for name in source.names}
    for field in source.fields:
        kinds.setdefault(plain(layout.columns.get(field.name, field.name)), set()).add(field.kind)
    wanted = {title: uses.pop() if len(uses) == 1 else None for title, uses in kinds.items()}
    expressions = (*layout.select.values(), layout.where or "")
    return wanted | {plain(word): None for text in expressions for word in Expression(text).words}


def map_columns(
    db: sql.Connection, raw: Raw, source: Source, layout: Layout, excused: Collection[str]
) -> str:
    """A view of the source's columns that the file has, still unparsed.

    It has `_line`, and `_fault` where an expression failed on the row. A mapped column must be in
    the file, unless it is optional and `excused`.
    """
    chosen, faults = {}, []
    taken = set(map(plain, layout.columns.values()))
    for field in source.fields:
        if expression := layout.select.get(field.name):
            as_text = field.kind in (Kind.ID, Kind.TEXT)
            chosen[field.name], failed = Expression(expression).bind(db, raw, layout, as_text)
            faults.append(f"WHEN {failed} THEN 'the expression for {field.name} fails on it'")
            continue
        title = layout.columns.get(field.name)
        own = None if plain(field.name) in taken else field.name
        if column := (title and raw.column(title)) or (own and raw.column(own)):
            chosen[field.name] = column
        elif title and (field.name in source.needed or field.name not in excused):
            raise InputError(f"no column {title!r} to read {field.name} from. {raw.contents}")
    if missing := [name for name in source.needed if name not in chosen]:
        raise MissingColumnsError(
            f"no column for {', '.join(missing)}. {raw.contents} Map yours with --column "
            f'{missing[0]}=NAME, or in touchline.toml with columns = {{ {missing[0]} = "NAME" }}.'
        )
    if "value" not in chosen and (source is CONVERSIONS or "conversion" in chosen):
        _refuse_unread_value(db, raw, {*chosen.values()})
    kept = "true"
    if layout.where:
        where = Expression(f"({layout.where})::BOOLEAN")
        condition, failed = where.bind(db, raw, layout, as_text=False)
        # A blank cell is null, unless that leaves the condition open: then it is ''.
        if_open, _ = where.bind(db, raw, layout, as_text=False, blank="''")
        kept = f"coalesce({condition}, {if_open}) OR {failed}"
        faults.insert(0, f"WHEN {failed} THEN 'the `where` expression fails on it'")
    fields = ", ".join(f"{value} AS {sql.name(name)}" for name, value in chosen.items())
    fault = f"CASE {' '.join(faults)} END" if faults else "NULL::VARCHAR"
    return sql.view(db, f"SELECT {fields}, _line, {fault} AS _fault FROM {raw.rows} WHERE {kept}")


def _refuse_unread_value(db: sql.Connection, raw: Raw, read: Collection[str]) -> None:
    for column, title in raw.header.items():
        if column in read or not LIKE_VALUE.search(plain(title)):
            continue
        cells = f"(SELECT nullif(trim({column}::VARCHAR), '') AS cell FROM {raw.rows})"
        query = f"""SELECT count_if({numbers.is_amount("cell")}) > count(*) / 2
            FROM (FROM {cells} WHERE cell IS NOT NULL LIMIT {SEEN_ROWS})"""
        if sql.row(db, query)[0]:
            raise InputError(
                f"no column for value, though {title!r} looks like one. Map it with --column value="
                f'NAME or columns = {{ value = "NAME" }}, or else set select = {{ value = "0" }}.'
            )
