"""Each campaign's day: its forecast, its verdict, its segments and its real-time metrics."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import date
from functools import cached_property

from touchline import clock, sql
from touchline.pipelines.verdicts import how_they_fared
from touchline.report import blocks
from touchline.report.blocks import Axis, Block, Column, Page, Row, Series, grouped, points
from touchline.report.shelf import Shelf
from touchline.tables import campaigns as tables
from touchline.tables.campaigns import WHOLE
from touchline.tables.schema import Table

PAST_DAYS, JUDGED_HOUR = 14, 11
HOUR = Axis("Local time", "hour")
LIFT = Column("lift", "Lift in retention", "points", bar=True, interval=("low", "high"))
BUCKET, USERS = Column("bucket", "Bucket"), Column("users", "Users", "count")


def page(shelf: Shelf, asked: Mapping[str, str]) -> Page:
    if not (days := shelf.days(tables.COHORT_HOURLY)):
        return Page([shelf.lacking("campaign", ["campaign_events"], "hourly")])
    when = blocks.chosen(asked, "day", "Day", {str(day): str(day) for day in reversed(days)})
    day = date.fromisoformat(when.value)
    verdicts = latest_verdicts(shelf, day)
    sizes = shelf.rows(
        f"""SELECT campaign, sum(users) AS users FROM (
            SELECT campaign, max(exposed_users) AS users
            FROM {shelf.view(tables.COHORT_HOURLY, [day])}
            WHERE tag = '{WHOLE}' GROUP BY campaign, bucket
        ) GROUP BY 1 ORDER BY 2 DESC, 1"""
    )
    tested = grouped(verdicts, "campaign")
    every = [*verdicts, *(row for row in sizes if row["campaign"] not in tested)]
    which = blocks.chosen(
        asked, "campaign", "Campaign", {r["campaign"]: r["campaign"] for r in every}
    )
    own = _Campaign(shelf, day, which.value, tested.get(which.value, []))
    listing = blocks.table(
        "Every campaign",
        every,
        *(
            Column("campaign", "Campaign", link="campaign"),
            BUCKET,
            Column("verdict", "Verdict", "badge"),
        ),
        *(LIFT, USERS, *[Column("horizon", "Days later", "count")] * (len(own.horizons) > 1)),
        about="Against the control, over all the days of the test. Pick one to see it above.",
    )
    return Page([*own.blocks(), blocks.heading("All campaigns"), listing], [which, when])


def latest_verdicts(shelf: Shelf, day: date) -> list[Row]:
    """Those that call for action first, each with the figures that it rests on."""
    deciding = (f"if(basis = 'actuals', actual_{n}, {n}) AS {n}" for n in ("lift", "low", "high"))
    return [
        *shelf.rows(
            f"""SELECT * REPLACE ({", ".join(deciding)})
            FROM {shelf.view(tables.CAMPAIGN_VERDICT, [day])}
            QUALIFY 1 = rank()
                OVER (PARTITION BY campaign, horizon ORDER BY as_of DESC, replay DESC)
            ORDER BY list_position(['stop', 'keep', 'withheld', 'wait'], verdict), users DESC,
                campaign, bucket, horizon"""
        )
    ]


@dataclass
class _Campaign:
    shelf: Shelf
    day: date
    name: str
    verdicts: list[Row]

    def blocks(self) -> list[Block]:
        found = [blocks.heading(self.name)]
        for row in self.verdicts:
            later = f" (Retention on day {row['horizon']}.)" * (len(self.horizons) > 1)
            found.append(blocks.line(row["message"].partition(": ")[2] + later, row["verdict"]))
        views = {f"Day {horizon}": self._retention(horizon) for horizon in self.horizons}
        return [*found, blocks.tabs("Retention on", views), *self._metrics(), *self._record()]

    @cached_property
    def horizons(self) -> list[int]:
        return sorted({*self.shelf.workspace.settings.retention.horizons})

    def _own(self, table: Table, where: str = "true", days: int = 1) -> str:
        """With `hour`, from 1 to 24. Of an hour that was run again, the latest figures."""
        span = clock.days_from(self.day - (days - 1) * clock.DAY, self.day)
        local = f"timezone({sql.text(self.shelf.zone)}, as_of)"
        latest = "QUALIFY replay = bool_or(replay) OVER (PARTITION BY as_of)"
        return f"""(SELECT *, if({local}::DATE > date, 24, hour({local})) AS hour
            FROM {self.shelf.view(table, span)} WHERE campaign = {sql.text(self.name)} AND {where}
            {latest * ("replay" in table.names)})"""

    def _colour(self, bucket: str) -> int | str:
        judged = {row["bucket"] for row in self.verdicts}  # every bucket but the control
        others = [name for name in self._buckets if name in (judged or self._buckets)]
        return others.index(bucket) if bucket in others else "muted"

    @cached_property
    def _counts(self) -> list[Row]:
        whole = self._own(tables.COHORT_HOURLY, f"tag = '{WHOLE}'")
        return [*self.shelf.rows(f"FROM {whole} ORDER BY bucket, as_of")]

    @cached_property
    def _buckets(self) -> list[str]:
        return list(grouped(self._counts, "bucket"))

    def _banded(self, rows: list[Row], x: str) -> list[Series]:
        return [
            series
            for bucket, own in grouped(rows, "bucket").items()
            for series in (
                Series(bucket, points(own, x, "low", "high"), "band", self._colour(bucket)),
                Series(bucket, points(own, x, "predicted"), "line", self._colour(bucket)),
            )
        ]

    def _retention(self, horizon: int) -> list[Block]:
        best = f"model = 'best' AND horizon = {horizon}"
        rows = self.shelf.rows(
            f"FROM {self._own(tables.RETENTION_FORECAST, best)} ORDER BY as_of, bucket"
        )
        if not rows:
            why = "It needs the source `activity`, with two whole days before this one."
            return [blocks.empty(f"There is no forecast for this day. {why}")]
        later = "the next day" if horizon == 1 else f"{horizon} days later"
        axis = Axis(f"Users active {later}", "percent", from_zero=False)
        today = blocks.chart(
            "The forecast, hour by hour",
            *(HOUR, axis, self._banded([row for row in rows if row["tag"] == WHOLE], "hour")),
            about=f"For those exposed by each hour, with its 90% band. {rows[-1]['note'] or ''}",
        )
        last = [row for row in rows if row["as_of"] == rows[-1]["as_of"] and row["tag"] != WHOLE]
        return [blocks.beside(today, *self._past(horizon, axis)), *self._segments(last, horizon)]

    def _past(self, horizon: int, axis: Axis) -> list[Block]:
        whole = f"tag = '{WHOLE}' AND horizon = {horizon}"
        issued = self._own(
            tables.RETENTION_FORECAST, f"{whole} AND model = 'best' AND NOT replay", PAST_DAYS
        )
        rows = self.shelf.rows(
            f"""SELECT date, bucket, predicted, low, high, retention FROM {issued} f
            JOIN {self._own(tables.RETENTION_ACTUAL, whole, PAST_DAYS)} USING (date, as_of, bucket)
            QUALIFY rank() OVER (PARTITION BY date ORDER BY abs(f.hour - {JUDGED_HOUR}), as_of) = 1
            ORDER BY date, bucket"""
        )
        actuals = (
            Series(
                f"{bucket}, actual", points(own, "date", "retention"), "dots", self._colour(bucket)
            )
            for bucket, own in grouped(rows, "bucket").items()
        )
        about = (
            f"Lines are each day's forecast nearest to {JUDGED_HOUR}:00; dots are what happened."
        )
        series = [*self._banded([*rows], "date"), *actuals]
        return [blocks.chart("Past forecasts", Axis("Day", "date"), axis, series, about)] * bool(
            rows
        )

    def _segments(self, cohorts: Sequence[Row], horizon: int) -> list[Block]:
        lifts = self._own(tables.SEGMENT_LIFT, f"horizon = {horizon}")
        key = "tag", "tag_value", "bucket"
        found = {
            tuple(row[name] for name in key): {
                "lift": row["lift"],
                "lift_low": row["low"],
                "lift_high": row["high"],
                "differs": "differs" if row["differs"] else None,
            }
            for row in self.shelf.rows(f"FROM {lifts} QUALIFY as_of = max(as_of) OVER ()")
        }
        rows = sorted(cohorts, key=lambda row: [row[name] for name in key])
        views = {
            tag: [
                blocks.table(
                    f"By {tag}",
                    [
                        {
                            **row,
                            "colour": self._colour(row["bucket"]),
                            **found.get(tuple(row[name] for name in key), {}),
                        }
                        for row in own
                    ],
                    *(
                        Column("tag_value", tag),
                        BUCKET,
                        Column("exposed_users", "Users today", "count"),
                    ),
                    Column("predicted", "Forecast", "percent", bar=True, interval=("low", "high")),
                    Column(
                        "lift", "Lift over the test", "points", interval=("lift_low", "lift_high")
                    ),
                    Column("differs", "From the rest", "badge"),
                )
            ]
            for tag, own in grouped(rows, "tag").items()
        }
        return [blocks.tabs("Tag", views)] * bool(views)

    def _metrics(self) -> list[Block]:
        forecasts = self._own(tables.METRIC_FORECAST, f"tag = '{WHOLE}'")
        ahead = grouped(
            self.shelf.rows(f"FROM {forecasts} QUALIFY as_of = max(as_of) OVER ()"), "metric"
        )
        ratios = [
            n for n in (self._counts or [{}])[0] if n not in (*tables.COHORT_HOURLY.names, "hour")
        ]
        ratios = [
            n
            for n in ratios
            if not n.endswith(("_users", "_events")) and any(r[n] for r in self._counts)
        ]
        views = {}
        for metric in ratios:
            series = []
            for bucket, own in grouped(self._counts, "bucket").items():
                colour = self._colour(bucket)
                series.append(Series(bucket, points(own, "hour", metric), "line", colour))
                going_on = own[-1]["hour"] < 24
                for row in (r for r in ahead.get(metric, []) if r["bucket"] == bucket and going_on):
                    now = next((r[metric] for r in own if r["as_of"] == row["as_of"]), None)
                    ends = ((row["hour"] + 1, "next_hour"), (24, "end_of_day"))
                    path = [(row["hour"], now, now, now)] * (now is not None)
                    path += [(h, row[n], row[f"{n}_low"], row[f"{n}_high"]) for h, n in ends]
                    series.append(
                        Series(bucket, [(h, *band) for h, _, *band in path], "band", colour)
                    )
                    series.append(Series(bucket, [point[:2] for point in path], "dashed", colour))
            label = metric.replace("_", " ").capitalize()
            is_share = max(r[metric] or 0 for r in self._counts) <= 1
            axis = Axis(label, "percent" if is_share and "_per_" not in metric else "ratio")
            about = "From midnight to each hour."
            if any(each.style == "dashed" for each in series):
                about += " A dashed line is the forecast, with its 90% band."
            views[label] = [blocks.chart(label, HOUR, axis, series, about)]
        return [blocks.tabs("Metric", views)] * bool(views)

    def _record(self) -> list[Block]:
        since = min((row["since"] for row in self.verdicts), default=self.day)
        issued = self._own(tables.CAMPAIGN_VERDICT, "NOT replay", (self.day - since).days + 1)
        calls = [
            row | {"called_at": self.shelf.local(row["called_at"])}
            for row in self.shelf.rows(how_they_fared(issued))
        ]
        columns = (
            *(Column("called_at", "First said"), BUCKET, Column("verdict", "Verdict", "badge")),
            Column("lift", "Lift then", "points"),
            Column(
                "actual_lift", "Actual lift now", "points", interval=("actual_low", "actual_high")
            ),
            Column("fared", "How it fared", "badge"),
        )
        return [blocks.table("Past verdicts", calls, *columns)] * bool(calls)
