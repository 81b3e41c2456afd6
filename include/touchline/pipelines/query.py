"""Read-only access to the lake."""

import re
from datetime import date

import duckdb
import pyarrow as pa

from touchline import sql
from touchline.errors import InputError, unknown
from touchline.lake import Lake
from touchline.tables import TABLES
from touchline.workspace import Workspace


def query(workspace: Workspace, statement: str) -> pa.Table:
    """One SELECT, which can see the lake's tables and nothing else."""
    lake = Lake(workspace)
    with lake.connect() as db:
        try:
            kinds = [part.type for part in db.extract_statements(statement)]
            if kinds != [duckdb.StatementType.SELECT]:
                raise InputError(
                    "Give one SELECT statement: queries are read-only. A PIVOT needs an IN list."
                )
            if re.fullmatch(r"\s*show\s+tables\W*", statement, re.IGNORECASE):
                return pa.table({"name": list(TABLES)})
            for name in TABLES.keys() & set(re.findall(r"\w+", statement.lower())):
                db.execute(f"CREATE TEMP VIEW {name} AS FROM {lake.view(db, TABLES[name])}")
            db.execute(
                f"""SET TimeZone = {sql.text(workspace.settings.timezone)};
                SET allowed_directories = {sql.texts([lake.root.resolve()])};
                SET enable_external_access = false;
                SET lock_configuration = true"""
            )
            return sql.arrow(db, statement)
        except duckdb.CatalogException as error:
            cause = str(error).splitlines()[0]
            raise InputError(f"{cause}\nThe tables are: {', '.join(TABLES)}.") from None
        except duckdb.Error as error:
            raise InputError(str(error)) from None


def show(workspace: Workspace, name: str, day: date | None = None) -> pa.Table:
    if not (table := TABLES.get(name)):
        raise unknown("table", name, TABLES)
    where = "true"
    if day:
        if "date" in table.names:
            where = f"date = '{day}'"
        elif "timestamp" in table.names:
            where = sql.during("timestamp", day, day, workspace.settings.timezone)
        else:
            raise InputError(f"{name} has no dates, so leave out --date.")
    return query(workspace, f"FROM {name} WHERE {where} ORDER BY ALL")
