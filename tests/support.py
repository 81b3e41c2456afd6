"""Workspaces and logs for tests."""

import os
import textwrap
from datetime import date, datetime
from pathlib import Path

import pandas as pd
import pytest

import touchline
from touchline import clock
from touchline.attribution.models import MODELS, make_model
from touchline.calendar import Calendar
from touchline.pipelines import daily, hourly, intake
from touchline.pipelines.query import query
from touchline.pipelines.status import status
from touchline.settings import Attribution
from touchline.simulate.exports import as_logs, product_logs
from touchline.simulate.markets import simulate_market
from touchline.simulate.product import Product
from touchline.storage import replacing
from touchline.workspace import Workspace

START = pd.Timestamp("2026-01-01T00:00Z")
CHECKOUT = Path(__file__).parents[1]
WEB_COLUMNS = {
    "user_id": "CUSTOMERID",
    "timestamp": "TIMESTAMP_TOUCHPOINT",
    "channel": "MARKETINGCHANNEL",
    "value": "REVENUE",
}
WEB_LAST_TOUCH = {
    "Direct_NON-BRAND": 448,
    "SEO_BRAND": 366,
    "Referral": 189,
    "SEO_NON-BRAND": 137,
    "Adwords/SEA_NON-BRAND": 15,
    "Referral_NON-BRAND": 1,
    "Social Media organic_NON-BRAND": 1,
}


def public_data(name):
    path = CHECKOUT.parent / "shared" / "data" / name
    if not path.exists():
        pytest.skip(f"the public data set {name} is not beside the checkout")
    return path


def mended_web_log():
    return public_data("web_touchpoints.csv").read_bytes().replace(b"Adwords/\r\n", b"Adwords/")


def market(name, users=30_000, seed=7):
    return as_logs(simulate_market(name, users, 60, seed), START, seed)


def product(days, users=4000, seed=3, **options):
    """A simulated product's logs, whose last day is 2026-03-20."""
    span = clock.days_from(march(20) - (days - 1) * clock.DAY, march(20))
    return product_logs(Product(users, span, Calendar(), seed=seed, **options), "UTC")


def fitted(model, *inputs, **options):
    """The model object that `attribute` fits."""
    made = make_model(model, Attribution())
    with pytest.MonkeyPatch.context() as patch:
        patch.setitem(MODELS, model, lambda _: made)
        touchline.attribute(*inputs, models=model, **options)
    return made


def assert_same_tables(site, other, tables):
    """But for what names a run or a version, and for the order of sums."""
    for table in tables:
        names = [n for n in table.names if n not in ("model_version", "run_id", "recorded_at")]
        frames = [query(own.workspace, f"FROM {table.name}").to_pandas() for own in (site, other)]
        names += [name for name in frames[0] if name not in table.names]
        keys = [name for name in names if frames[0][name].dtype.kind != "f"]
        rows = [frame[names].astype(dict.fromkeys(keys, str)) for frame in frames]
        rows = [
            frame.sort_values([*keys, *{*names} - {*keys}], ignore_index=True) for frame in rows
        ]
        pd.testing.assert_frame_equal(*rows, rtol=1e-6, atol=1e-9, obj=table.name)


def march(day):
    return date(2026, 3, day)


def lines(text):
    return textwrap.dedent(text).lstrip("\n")


def credit(frame, column="conversions", key="channel"):
    return frame.groupby(key)[column].sum().to_dict()


class Site:
    """A workspace, used as a team would."""

    def __init__(self, root, always=""):
        """`always` stays at the top of its settings."""
        self.root, self.always = Workspace.create(root).root, always
        self.deliveries = 0
        self.configure()

    @property
    def workspace(self):
        return Workspace.open(self.root)

    def configure(self, text="", top="", attribution='models = ["last_touch"]'):
        settings = f"{self.always}\n{top}\n[attribution]\n{attribution}\n{lines(text)}"
        (self.root / "touchline.toml").write_text(settings)

    def drop(self, name, content, at=None):
        """Each file is newer than the last, and by default written long after its rows."""
        path = self.workspace.inbox / name if "inbox" in self.always else self.root / "inbox" / name
        if isinstance(content, pd.DataFrame):
            content = content.to_csv(index=False)
        with replacing(path) as file:
            file.write_bytes(content if isinstance(content, bytes) else lines(content).encode())
        self.deliveries += 1
        when = datetime.fromisoformat(at or "2026-12-01T00:00Z").timestamp() + self.deliveries
        if isinstance(path, Path):
            os.utime(path, (when, when))
        return path

    def ingest(self):
        return intake.ingest(self.workspace)

    def run(self, first, last=None, models=()):
        return daily.run(self.workspace, clock.days_from(first, last or first), models)

    def hourly(self, first, last=None, **options):
        zone = self.workspace.settings.timezone
        start, end = (
            clock.named_cutoffs(first, zone)[0],
            clock.named_cutoffs(last or first, zone)[-1],
        )
        hourly.run(self.workspace, clock.cutoffs_between(start, end, zone), **options)

    def fill(self, logs):
        for source, rows in logs.items():
            if source != "truth":
                self.drop(f"{source}/all.parquet", rows.to_parquet(index=False))

    def rows(self, statement):
        return [tuple(row.values()) for row in query(self.workspace, statement).to_pylist()]

    def credit(self, day=None, column="conversions", model="last_touch"):
        where = f"model = '{model}'" + (f" AND date = '{day}'" if day else "")
        return dict(
            self.rows(f"SELECT channel, sum({column}) FROM channel_credit WHERE {where} GROUP BY 1")
        )

    def status(self, state):
        return [item for item in status(self.workspace).to_pylist() if item["state"] == state]
