"""Erasing a person from the lake, history included."""

import logging
from collections.abc import Iterable
from dataclasses import dataclass
from operator import ne

import numpy as np
import pyarrow as pa

from touchline import identity, sql, storage
from touchline.attribution.log import as_conversions
from touchline.ctr.log import key
from touchline.errors import InputError, RunError
from touchline.ingest.keys import spellings, whole
from touchline.lake import Cache, Lake, Staging, Stored, upkeep
from touchline.pipelines.ctr.version import Version
from touchline.pipelines.hourly.training import drop_trials
from touchline.pipelines.intake.forgotten import ID_COLUMNS, QUOTING, Forgotten, digest
from touchline.pipelines.progress import Track, untracked
from touchline.pipelines.registry import Registry
from touchline.tables import RECORDS, SOURCES
from touchline.tables.records import FORGOTTEN
from touchline.tables.results import CONVERSION_CREDIT, DEFAULT_TYPE
from touchline.tables.schema import Table
from touchline.tables.sources import CONVERSIONS, CONVERTS, IDENTITIES, TOUCHPOINTS
from touchline.tables.weekly import LIFT_BIDS
from touchline.workspace import Workspace

log = logging.getLogger(__name__)


def forget(workspace: Workspace, users: Iterable[str], track: Track = untracked) -> pa.Table:
    """Returns how many rows each table lost or had redacted. If it is cut short, run it again."""
    if not all(users := [user.strip() for user in users]):
        raise InputError("A user's id cannot be empty.")
    lake = Lake(workspace)
    with lake.writing, lake.connect() as db:
        known = Forgotten.read(lake).digests
        aliases = _aliases(db, lake, _spellings(users))
        ids = _spellings(aliases)
        lake.record(FORGOTTEN, [{"digest": own} for own in {*map(digest, ids)} - known])
        eraser = Eraser(db, lake, sql.register(db, pa.table({"id": ids})), Forgotten.read(lake))
        # Whatever leads to other rows goes after them, so that a second try still finds those.
        sources = sorted(SOURCES.values(), key=lambda source: source is IDENTITIES)
        logs = [table for source in sources for table in (source.table, source.delivered)]
        _scrub_click_models(db, lake, eraser.ids)
        counts = {}
        for table in track([CONVERSION_CREDIT, LIFT_BIDS, *RECORDS, *logs], "Erasing"):
            counts[table.name] = eraser.redact(table) if table in RECORDS else eraser.erase(table)
            upkeep.erase_history(lake, table)
        drop_trials(lake)
        for folder in (Cache(lake).folder, Staging(lake, "").folder.parent):
            storage.remove(folder)
            if left := storage.files_under(folder):
                raise RunError(f"Cannot delete {folder / min(left)}. See why, and run this again.")
    shown = ", ".join(sorted({spellings(own)[0] for own in aliases}))
    log.info("Forgot %s. Later ingests leave them out; the inbox is untouched.", shown)
    found = {name: count for name, count in counts.items() if count}
    if not found:
        log.warning("The lake had no row of theirs. Is the id written as in the logs?")
    return pa.table({"table": [*found], "rows": [*found.values()]})


def _spellings(ids: list[str]) -> list[str]:
    """11 and 11.0 are one person, and a bad row keeps whichever its file had."""
    return sorted({spelling for own in ids for spelling in spellings(own)})


def _aliases(db: sql.Connection, lake: Lake, users: list[str]) -> list[str]:
    """These ids, the users whose alone they are, and all those users' anonymous ids."""
    links = sql.table(
        db,
        f"""WITH links AS (
            SELECT DISTINCT anonymous_id, user_id FROM {lake.view(db, IDENTITIES.delivered)}
            WHERE lower(user_id) NOT IN {identity.NOBODY}
                AND lower(anonymous_id) NOT IN {identity.NOBODY}
        )
        FROM links WHERE anonymous_id NOT IN (SELECT user_id FROM links)""",
    )
    query = f"""
        WITH given AS (FROM {sql.register(db, pa.table({"id": users}))}),
        people AS (
            FROM given UNION
            SELECT min(user_id) FROM {links} WHERE anonymous_id IN (FROM given)
            GROUP BY anonymous_id HAVING count(*) = 1
        )
        FROM people UNION SELECT anonymous_id FROM {links} WHERE user_id IN (FROM people)"""
    return sorted(own for (own,) in db.execute(query).fetchall())


@dataclass(frozen=True)
class Eraser:
    db: sql.Connection
    lake: Lake
    ids: str  # a relation
    forgotten: Forgotten

    def erase(self, table: Table) -> int:
        stored = self.lake.open(table)
        theirs = f"coalesce({self._theirs(stored)}, false)"
        # A predicate on the id would be written to Delta's log, so partitions are rewritten.
        return self.lake.rewrite(
            self.db, stored, theirs, lambda rows: f"FROM {rows} WHERE NOT {theirs}"
        )

    def redact(self, table: Table) -> int:
        rows = self.lake.read(table) if {*QUOTING} & {*table.names} else []
        redacted = list(map(self.forgotten.redacted, rows))
        if count := sum(map(ne, rows, redacted, strict=True)):
            self.lake.replace(table, pa.Table.from_pylist(redacted, table.schema), where=None)
        return count

    def _theirs(self, stored: Stored) -> str:
        if stored.table is not CONVERSION_CREDIT:
            names = (name for name in ID_COLUMNS if name in stored.schema.names)
            return " OR ".join(["false", *(f"{name} IN (FROM {self.ids})" for name in names)])
        if (orders := self.lake.open(CONVERSIONS.table)).files:
            bought = orders.view(self.db)
        else:
            touches = self.lake.view(self.db, TOUCHPOINTS.table)
            bought = as_conversions(f"(FROM {touches} WHERE {CONVERTS})")
        # Each type of conversion may number its own. Results from format 1 may spell an id 11.0.
        order = whole("conversion_id")
        logged = sql.table(
            self.db,
            f"""SELECT [{order}, coalesce(lower(conversion_type), '{DEFAULT_TYPE}')]
            FROM {bought} WHERE user_id IN (FROM {self.ids}) AND conversion_id IS NOT NULL""",
        )
        made_up = "regexp_replace(conversion_id, '@[^@]*$', '')"  # from USER@TIME
        return f"""([{order}, conversion_type] IN (FROM {logged})
            OR contains(conversion_id, '@') AND {made_up} IN (FROM {self.ids}))"""


def _scrub_click_models(db: sql.Connection, lake: Lake, ids: str) -> None:
    """A model counts each user's clicks, and its folder holds their profiles."""
    registry = Registry.of(lake, "ctr")
    keys = np.array(sql.arrow(db, f"SELECT {key('id')} FROM {ids}")[0])
    with registry.lock:
        for version in (Version(registry.path(name)) for name in registry.versions):
            if version.model.encoder.forget(keys):
                version.model.save(version.folder / "model.npz")
            if (path := version.folder / "profiles.parquet").exists():
                sql.save(db, f"FROM {sql.parquet([path])} WHERE user_id NOT IN (FROM {ids})", path)
