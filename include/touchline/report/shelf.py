"""The lake as the pages read it: each table opened once, and only the days that are asked for."""

from collections.abc import Iterable
from datetime import date, datetime
from functools import cache, cached_property
from typing import Any
from zoneinfo import ZoneInfo

from touchline import sql
from touchline.lake import Lake
from touchline.pipelines.daily.ledger import Entry, Ledger
from touchline.pipelines.intake import Manifest
from touchline.pipelines.intake.forgotten import QUOTED
from touchline.pipelines.status import status
from touchline.report.blocks import Block, empty, line
from touchline.storage import files_under
from touchline.tables.results import CHANNEL_CREDIT
from touchline.tables.schema import Table
from touchline.tables.sources import BASELINE, UNATTRIBUTED
from touchline.workspace import Workspace

COLOURED = 8


class Shelf:
    def __init__(self, db: sql.Connection, workspace: Workspace, anonymous: bool = False) -> None:
        """If `anonymous`, pages show no row of a log: they may go to people with no login."""
        self.anonymous = anonymous
        self.db, self.workspace, self.lake = db, workspace, Lake(workspace)
        self.zone, self.open = workspace.settings.timezone, cache(self.lake.open)
        self.unit = f", {currency}" if (currency := workspace.settings.currency) else ""

    def days(self, table: Table) -> list[date]:
        return self.open(table).days

    def view(self, table: Table, days: Iterable[date] | None = None) -> str:
        return self.open(table).on(days).view(self.db)

    def rows(self, query: str) -> list[dict[str, Any]]:
        return sql.records(self.db, query)

    def local(self, instant: datetime) -> str:
        return f"{instant.astimezone(ZoneInfo(self.zone)):%Y-%m-%d %H:%M}"

    def lacking(self, what: str, sources: list[str], job: str) -> Block:
        """Says which source or run an empty page is waiting for."""
        if self.blocked(job):
            return line(f"There is no {what} yet, and the {job} job failed.", "blocked", "quality")
        inbox, manifest = self.workspace.inbox, Manifest.read(self.lake)
        absent = [s for s in sources if not manifest.uses(s) and not files_under(inbox / s)]
        when = ("--hour", "YYYY-MM-DDTHH:00") if job == "hourly" else ("--date", "YYYY-MM-DD")
        folders = " and ".join(f"inbox/{source}/" for source in absent)
        why = (
            f"Put files in {folders}, and run" if absent else f"The {job} job has not made any. Run"
        )
        return empty(f"There is no {what} yet. {why}:", self.workspace.command("run", job, *when))

    @cached_property
    def daily(self) -> dict[date, Entry]:
        return Ledger(self.lake).results

    @cached_property
    def attributed(self) -> list[date]:
        """A published day may have no conversion, and so no credit."""
        credited = self.days(CHANNEL_CREDIT)
        return sorted({*credited, *self.daily}) if credited else []

    def blocked(self, job: str) -> bool:
        return any(
            item["state"] == "failed" and item["subject"].startswith(job) for item in self.status
        )

    @cached_property
    def status(self) -> list[dict[str, Any]]:
        items = status(self.workspace, quick=True).to_pylist()
        return [item | {"detail": self.shown(item["detail"])} for item in items]

    def shown(self, message: str) -> str:
        return QUOTED.sub("(not shown)", message) if self.anonymous else message

    @cached_property
    def coloured(self) -> list[str]:
        """The channels that have a colour of their own: the largest lately, in order of name."""
        credit = self.view(CHANNEL_CREDIT, self.days(CHANNEL_CREDIT)[-14:])
        largest = self.rows(
            f"""SELECT channel FROM {credit} WHERE channel NOT IN ('{BASELINE}', '{UNATTRIBUTED}')
            GROUP BY 1 ORDER BY sum(conversions) DESC, 1 LIMIT {COLOURED}"""
        )
        return sorted(row["channel"] for row in largest)
