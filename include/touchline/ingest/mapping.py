"""Finding a source's columns in a file: by title, by `columns`, or by a `select` expression."""

import re
from collections.abc import Collection, Iterable

import duckdb

from touchline import sql
from touchline.errors import InputError, unknown
from touchline.ingest.raw import Raw, Wanted, plain
from touchline.settings import Layout
from touchline.tables.schema import Kind
from touchline.tables.sources import Source


def check_layout(source: Source, layout: Layout) -> None:
    for field in (*layout.columns, *layout.select):
        if field not in source.names:
            raise unknown(f"{source.name} column", field, source.names)


def wanted_titles(source: Source, layout: Layout) -> Wanted:
    kinds: dict[str, set[Kind]] = {plain(name): set() for name in source.names}
    for field in source.fields:
        kinds.setdefault(plain(layout.columns.get(field.name, field.name)), set()).add(field.kind)
    wanted = {title: uses.pop() if len(uses) == 1 else None for title, uses in kinds.items()}
    expressions = (*layout.select.values(), layout.where or "")
    return wanted | {plain(word): None for text in expressions for word in _words(text)}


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
            chosen[field.name], failed = _bind(db, raw, expression, as_text)
            faults.append(f"WHEN {failed} THEN 'the expression for {field.name} fails on it'")
            continue
        title = layout.columns.get(field.name)
        own = None if plain(field.name) in taken else field.name
        if column := (title and _column(raw, title)) or (own and _column(raw, own)):
            chosen[field.name] = column
        elif title and (field.name in source.needed or field.name not in excused):
            raise InputError(f"no column {title!r} to read {field.name} from. {_has(raw)}")
    if missing := [name for name in source.needed if name not in chosen]:
        raise InputError(
            f"no column for {', '.join(missing)}. {_has(raw)} Map yours with --column "
            f'{missing[0]}=NAME, or in touchline.toml with columns = {{ {missing[0]} = "NAME" }}.'
        )
    kept = "true"
    if layout.where:
        condition, failed = _bind(db, raw, f"({layout.where})::BOOLEAN", as_text=False)
        kept = f"({condition}) OR {failed}"
        faults.insert(0, f"WHEN {failed} THEN 'the `where` expression fails on it'")
    fields = ", ".join(f"{value} AS {sql.name(name)}" for name, value in chosen.items())
    fault = f"CASE {' '.join(faults)} END" if faults else "NULL::VARCHAR"
    return sql.view(db, f"SELECT {fields}, _line, {fault} AS _fault FROM {raw.rows} WHERE {kept}")


def _has(raw: Raw) -> str:
    return f"It has: {', '.join(filter(None, raw.header.values()))[:500]}."


def _column(raw: Raw, title: str) -> str | None:
    alike = [c for c, t in raw.header.items() if plain(t) == plain(title) != "" or t == title]
    if len(alike) > 1:
        titles = [raw.header[column] for column in alike]
        if titles.count(title) != 1:
            raise InputError(f"more than one column could be {title}: {titles}. Rename or map one.")
        return alike[titles.index(title)]
    return alike[0] if alike else None


_TOKEN = re.compile(r"""'(?:[^']|'')*'|(?<![.\w])(?:"((?:[^"]|"")+)"|([^\W\d]\w*+)(?!\s*\())""")


def _words(expression: str) -> Iterable[str]:
    """The names in an expression that could be columns."""
    return filter(None, (quoted or bare for quoted, bare in _TOKEN.findall(expression)))


def _bind(db: sql.Connection, raw: Raw, expression: str, as_text: bool) -> tuple[str, str]:
    """SQL for a user's expression over `raw`, and for whether it fails on a row.

    A text file has no types. An expression for a text field sees text, so that `007` stays whole;
    any other sees numbers in the columns that mostly hold them. If it does not make sense that
    way, it gets the other view.
    """
    columns = {
        word.casefold(): (word, column)
        for word in _words(expression)
        if (column := _column(raw, word))
    }.values()
    types = sql.columns(db, raw.rows)
    texts = {w: f"nullif({c}, '')" if types[c] == "VARCHAR" else c for w, c in columns}
    numbers = {w: _as_number(db, raw, texts[w]) if types[c] == "VARCHAR" else c for w, c in columns}
    complaint = ""
    for guarded in (True, False):  # TRY refuses subqueries
        for view in (texts, numbers) if as_text else (numbers, texts):
            bound = _substitute(expression, view)
            value = f"TRY(({bound}))" if guarded else f"({bound})"
            try:
                sql.columns(db, f"(SELECT {value} FROM {raw.rows})")
            except duckdb.Error as error:
                complaint = complaint or str(error).splitlines()[0]
            else:
                return value, f"TRY({{'value': ({bound})}}) IS NULL" if guarded else "false"
    raise InputError(f"cannot use the expression {expression!r}: {complaint} {_has(raw)}")


def _substitute(expression: str, view: dict[str, str]) -> str:
    folded = {word.casefold(): value for word, value in view.items()}

    def swap(token: re.Match[str]) -> str:
        value = folded.get((token[1] or token[2] or "").casefold())
        # `::date` and `AS date` name a type, even beside a column called date.
        names_type = re.search(r"(::|\bas\s)\s*$", expression[: token.start()], re.IGNORECASE)
        return f"({value})" if value and not names_type else token[0]

    return _TOKEN.sub(swap, expression)


def _as_number(db: sql.Connection, raw: Raw, text: str) -> str:
    given, numbers, integers = sql.row(
        db,
        f"""SELECT count({text}), count(try_cast({text} AS DOUBLE)),
            count(*) FILTER (regexp_full_match({text}, ' *-?[0-9]{{1,18}} *'))
        FROM {raw.rows}""",
    )
    if 2 * numbers < given:
        return text
    return f"{text}::{'BIGINT' if integers == numbers else 'DOUBLE'}"
