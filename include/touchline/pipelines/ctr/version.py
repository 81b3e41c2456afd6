"""A version of the click model on disk: the model, its card, and its texts and profiles."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from datetime import datetime
from functools import cached_property
from importlib.metadata import version
from typing import Any

import pyarrow as pa
from scipy.special import expit

from touchline import clock, sql
from touchline.arrays import Floats
from touchline.ctr import card
from touchline.ctr.card import Card, Fit
from touchline.ctr.log import ClickLog
from touchline.ctr.model import ClickModel
from touchline.ctr.outcomes import Outcomes
from touchline.ctr.survey import MARK, Survey
from touchline.saved import Array, Saved
from touchline.settings import Ctr
from touchline.storage import Place, replacing
from touchline.tables.ads import AD_PROFILES, AD_TOKENS

SIDE_TABLES = {"tokens": AD_TOKENS, "profiles": AD_PROFILES}


class Judged(Saved):
    """Each model's log odds on the rows that judge it."""

    log_odds: dict[str, Array]
    clicks: Array
    impressions: Array

    @property
    def chances(self) -> Floats:
        return expit(self.log_odds["calibrated"])


@dataclass(frozen=True)
class Version:
    folder: Place

    @cached_property
    def model(self) -> ClickModel:
        return ClickModel.load(self.folder / "model.npz")

    @cached_property
    def card(self) -> Card:
        return Card.model_validate_json((self.folder / "card.json").read_bytes())

    def save(self, model: ClickModel, card: Card, log: ClickLog) -> None:
        model.save(self.folder / "model.npz")
        with replacing(self.folder / "card.json") as unfinished:
            unfinished.write_text(card.model_dump_json(indent=1), "utf-8")
        for name, source in SIDE_TABLES.items():
            if rows := getattr(log, name):
                columns = ", ".join(f"{column}::VARCHAR AS {column}" for column in source.names)
                sql.save(log.db, f"SELECT {columns} FROM {rows}", self.folder / f"{name}.parquet")

    def completed(self, log: ClickLog) -> ClickLog:
        """The log, with the version's texts and profiles where it has none of its own."""
        tables: dict[str, Any] = {}
        for name, source in SIDE_TABLES.items():
            if (path := self.folder / f"{name}.parquet").exists():
                rows = sql.parquet([path])
                if own := getattr(log, name):
                    others = f"FROM {rows} ANTI JOIN {own} USING ({', '.join(source.newest_by)})"
                    rows = f"(FROM {own} UNION ALL BY NAME {others})"
                tables[name] = rows
        return replace(log, **tables)

    def since(self, log: ClickLog) -> tuple[str, str]:
        """Conditions for the rows that came after its log, and for those that may judge it.

        With no time, rows are known by their line, so a file that was rewritten has neither.
        """
        card = self.card
        if card.last:
            reserved = clock.micros(card.unseen_from) if card.unseen_from else 0
            later = "coalesce(epoch_us(timestamp) >= {}, true)".format
            return later(clock.micros(card.last) + 1), later(reserved)
        rows = [
            {"file": file, "last": last, "mark": mark} for file, (last, mark) in card.files.items()
        ]
        then = sql.register(log.db, pa.Table.from_pylist(rows))
        intact = log.db.execute(
            f"""SELECT file, last FROM (SELECT file, line, click FROM {log.rows})
            JOIN {then} USING (file)
            WHERE line <= last GROUP BY file, last, mark HAVING {MARK} = mark"""
        ).fetchall()
        new = f"file NOT IN {sql.texts(card.files)}"
        added = (f"(file = {sql.text(file)} AND line > {last})" for file, last in intact)
        return " OR ".join(
            [new, *added]
        ), f"{new} OR file IN {sql.texts(f for f, _ in intact)}::VARCHAR[]"

    def predictions(self, log: ClickLog) -> tuple[Floats, Outcomes]:
        """For a log with clicks, in an order that is the same for every version."""
        rows = self.model.scored(self.completed(log), labelled=True)
        chance, *outcomes = (rows[name].to_numpy() for name in ("ctr", "click", "impression"))
        return chance, Outcomes(*outcomes)


def write_card(
    log: ClickLog,
    found: Survey,
    model: ClickModel,
    judged: Judged,
    settings: Ctr,
    failed: Mapping[str, str],
) -> Card:
    outcomes, split = Outcomes(judged.clicks, judged.impressions), found.split
    reserved = split.starts and split.rounds[-1].predicts
    return Card(
        trained_at=clock.now(),
        release=version("touchline"),
        settings=settings.model_dump()
        | {"sample_rows": settings.rows_to_fit, "timezone": log.zone},
        **found.model_dump(include={"files", "rows", "clicks", "impressions"}),
        first=_instant(found.first),
        last=_instant(found.last),
        unseen_from=_instant(split.starts[split.judge[0] - 1] if reserved else None),
        columns=found.columns,
        scores=card.scores(judged.log_odds, outcomes, model.ensemble),
        fit=Fit.of(judged.chances, outcomes),
        calibration=card.bands(judged.chances, outcomes),
        importance=model.importance(log, found.rows, settings.seed),
        failed=dict(failed),
    )


def _instant(micros: int | None) -> datetime | None:
    return None if micros is None else clock.EPOCH + micros * clock.MICROSECOND
