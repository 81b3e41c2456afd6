"""A simulated world as the files that a growth team would export."""

from datetime import date, datetime
from pathlib import Path

import numpy as np
import pandas as pd

from touchline import clock
from touchline.calendar import Calendar
from touchline.errors import InputError
from touchline.simulate.markets import simulate_market
from touchline.simulate.product import Product
from touchline.simulate.search_ads import search_ads
from touchline.simulate.world import World
from touchline.storage import files_under
from touchline.workspace import SETTINGS_FILE, Workspace

TRUTH_FILE = "truth.csv"
LIFTS_FILE = "truth_lifts.csv"
CHANCES_FILE = "truth_ctr.csv"
AD_ROWS_A_USER = 2
LARGE_SOURCES = ("activity", "campaign_events")
PRODUCT_DAYS = 35
CAMPAIGNS = ["always_on", "promotion", "new_customers"]
ANONYMOUS_SHARE = 0.3


def as_logs(world: World, start: datetime, seed: int = 0) -> dict[str, pd.DataFrame]:
    """Each source's rows, and `truth`."""
    random = np.random.default_rng([seed, 1])
    touches, conversions = world.touches, world.conversions

    def stamped(rows: pd.DataFrame) -> pd.DataFrame:
        seconds = pd.to_timedelta((rows["time"] * 86_400).astype(int), "s")
        return pd.DataFrame(
            {"user_id": "u" + rows["user"].astype(str), "timestamp": seconds + start}
        )

    channels = pd.DataFrame(world.channels).set_index("name")
    touchpoints = stamped(touches).assign(
        channel=touches["channel"],
        campaign=touches["channel"]
        + "_"
        + random.choice(CAMPAIGNS, len(touches), p=[0.6, 0.3, 0.1]),
        touch_type=touches["channel"].map(channels["touch_type"]),
    )
    orders = stamped(conversions).assign(
        value=random.lognormal(4.2, 0.6, len(conversions)).round(2),
        conversion_id="order-" + conversions.index.astype(str),
    )

    # Some buyers browse anonymously, and log in to make their first purchase.
    logins = orders.drop_duplicates("user_id").sample(frac=ANONYMOUS_SHARE, random_state=random)
    identities = logins[["user_id", "timestamp"]].assign(anonymous_id="cookie-" + logins["user_id"])
    login = touchpoints[["user_id"]].merge(identities, how="left")
    touchpoints["user_id"] = touchpoints["user_id"].mask(
        touchpoints["timestamp"] < login["timestamp"], login["anonymous_id"]
    )

    costs = touchpoints.assign(
        date=touchpoints["timestamp"].dt.date, cost=touches["channel"].map(channels["price"])
    )
    spend = (
        costs.groupby(["date", "channel", "campaign"], as_index=False)[["cost"]]
        .sum()
        .round({"cost": 2})
    )
    truth = world.truth().join(orders[["conversion_id", "timestamp", "value"]], on="conversion")
    truth["value"] *= truth["credit"]
    logs = {
        "touchpoints": touchpoints,
        "conversions": orders,
        "identities": identities,
        "spend": spend[spend["cost"] > 0],
        "truth": truth[["conversion_id", "timestamp", "channel", "credit", "value"]],
    }
    if world.holdouts is not None:
        members = stamped(world.holdouts.assign(time=0)).rename(columns={"timestamp": "start"})
        end = orders["timestamp"].max() + pd.Timedelta(seconds=1)
        logs["holdouts"] = members.join(world.holdouts[["channel", "held_out"]]).assign(end=end)
    return logs


def product_logs(product: Product, zone: str) -> dict[str, pd.DataFrame]:
    """The hourly job's sources, and `truth`: each bucket's true lift on each day."""
    days, made = list(product.days), product.run()
    spans = np.array([clock.day_span(day, zone) for day in days]) // 1_000_000
    ids = "u" + pd.Series(range(product.users)).astype(str)

    def stamped(rows: pd.DataFrame) -> pd.DataFrame:
        start, end = spans[rows["day"]].T
        seconds = start + (rows["hour"].to_numpy() / 24 * (end - start)).astype(int)
        stamps = pd.to_datetime(seconds, unit="s", utc=True).tz_convert(zone)
        own = pd.DataFrame(
            {"user_id": ids.array.take(rows["user"].to_numpy()), "timestamp": stamps}
        )
        return own.join(rows.drop(columns=["user", "day", "hour"]))

    def day_at(offset: int) -> date:
        return days[max(offset, 1 - len(days)) - 1]

    campaigns = [
        {
            "campaign": offer.name,
            "kind": offer.kind,
            "shares": ", ".join(f"{bucket}=1" for bucket in ("control", *offer.buckets)),
            "start": day_at(offer.days[0]),
            "end": day_at(offer.days[1]) if offer.days[1] < 0 else None,
        }
        for offer in product.offers
    ]
    truth = made["truth"].assign(date=np.array(days)[made["truth"]["day"]])
    lifts = truth.groupby(["date", "campaign", "bucket"], as_index=False)
    return {
        "activity": stamped(made["activity"]),
        "campaign_events": stamped(made["campaign_events"]),
        "user_tags": product.tags.assign(user_id=ids)[["user_id", *product.tags]],
        "campaigns": pd.DataFrame(campaigns),
        "truth": lifts.agg(users=("gain", "size"), lift=("gain", "mean")),
    }


def simulate(workspace: Workspace, market: str, users: int, days: int, seed: int) -> None:
    """Fill an empty inbox with `days` whole days and today so far; the truth goes beside it."""
    if not isinstance(workspace.inbox, Path):
        raise InputError(f"The inbox {workspace.inbox} is on S3. Simulate into a new folder.")
    if files_under(workspace.inbox):
        raise InputError(f"{workspace.inbox} already holds files. Simulate into a new folder.")
    if not (country := workspace.settings.holidays):
        settings, country = workspace.root / SETTINGS_FILE, "US"
        settings.write_text(f'holidays = "{country}"\n{settings.read_text("utf-8-sig")}', "utf-8")
    zone, now, calendar = workspace.settings.timezone, clock.now(), Calendar(country=country)
    start = clock.day_start(clock.local_day(now, zone) - days * clock.DAY, zone)
    world = simulate_market(market, users, (now - start) / clock.DAY, seed)
    logs = as_logs(world, pd.Timestamp(start).tz_convert(zone), seed)
    truth, today = logs.pop("truth"), clock.local_day(now, zone)
    span = clock.days_from(today - min(days, PRODUCT_DAYS) * clock.DAY, today)
    logs |= product_logs(Product(users, span, calendar, seed=seed), zone)
    lifts = logs.pop("truth")
    for source in ("activity", "campaign_events"):
        logs[source] = logs[source][logs[source]["timestamp"] < now]
    for source, rows in logs.items():
        folder = workspace.inbox / source
        folder.mkdir(exist_ok=True)
        when = rows.get("timestamp", rows.get("date"))
        if when is None:
            rows.to_csv(folder / f"{source}.csv", index=False)
            continue
        # One file a week of history keeps the demo quick; any split gives the same results.
        weeks = pd.to_datetime(when).dt.tz_localize(None).dt.to_period("W").dt.start_time.dt.date
        for week, part in rows.groupby(weeks):
            part, path = part.sort_values(str(when.name)), folder / f"week-of-{week}"
            if source in LARGE_SOURCES:
                part.to_parquet(path.with_suffix(".parquet"), index=False)
            else:
                part.to_csv(path.with_suffix(".csv"), index=False)
    ads = search_ads(AD_ROWS_A_USER * users, seed)
    ads.write(workspace.inbox / "ad_logs")
    ads.chance.to_csv(workspace.root / CHANCES_FILE, index=False)
    lifts.to_csv(workspace.root / LIFTS_FILE, index=False)
    truth.to_csv(workspace.root / TRUTH_FILE, index=False)


def simulated_until(workspace: Workspace) -> date | None:
    """The last whole day of the workspace's simulation, if it has one."""
    truth = workspace.root / TRUTH_FILE
    if not truth.exists():
        return None
    last = pd.to_datetime(pd.read_csv(truth)["timestamp"], utc=True).max()
    return clock.local_day(last, workspace.settings.timezone) - clock.DAY
