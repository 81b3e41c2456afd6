"""Prints docs/tables.md."""

from touchline.tables import HOURLY_RESULTS, RECORDS, RESULTS, SOURCES, WEEKLY_RESULTS
from touchline.tables.schema import Table

INTRODUCTION = """# Tables

Each table is a Delta table in `lake/NAME`, for `touchline show`, `touchline query` or any Delta
reader. Instants are UTC, and a `date` is a day in the workspace's time zone. Beside each source,
`delivered_NAME` keeps its rows as they came, repeats included.

`make reference` writes this page from the declarations in `include/touchline/tables/`.
"""


def render() -> str:
    groups = {
        "Daily results": RESULTS,
        "Hourly results": HOURLY_RESULTS,
        "Weekly results": WEEKLY_RESULTS,
        "Sources": tuple(source.table for source in SOURCES.values()),
        "Records": RECORDS,
    }
    parts = [INTRODUCTION]
    for title, tables in groups.items():
        parts += [f"## {title}\n", *map(_section, tables)]
    return "\n".join(parts)


def _section(table: Table) -> str:
    key = f" Key: {', '.join(table.key)}." if table.key else ""
    partition = f" Partitioned by `{table.partition}`." if table.partition else ""
    rows = "".join(
        f"| `{c.name}` | {c.kind.value}{'' if c.required else ', optional'} | {c.about} |\n"
        for c in (*table.columns, *table.further)
    )
    heading = f"### {table.name}\n\n{table.about}{key}{partition}\n\n"
    return f"{heading}| column | type | meaning |\n| --- | --- | --- |\n{rows}"


if __name__ == "__main__":
    print(render(), end="")
