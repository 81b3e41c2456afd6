"""How close the hourly job's forecasts and verdicts come to the truth.

python -m benchmarks.retention [forecasts | verdicts | completejourney]
"""

import logging
import multiprocessing
import sys
import tempfile
from datetime import date
from itertools import product
from pathlib import Path

import pandas as pd

from benchmarks import products
from touchline import clock
from touchline.pipelines import hourly
from touchline.pipelines.hourly.backtest import errors, summary
from touchline.pipelines.query import query
from touchline.simulate.product import SEASONS, Offer, Treatment

SEEDS = range(2000, 2024)  # the models were tuned on seeds under 100
TESTS = {
    "no effect": (Treatment(), 25),
    "placebo": (Treatment(claims=0.5), 5),
    "small": (Treatment(engages=0.1), 3),
    "large": (Treatment(engages=0.3), 3),
    "harmful": (Treatment(engages=-0.3), 3),
    "delayed": (Treatment(reserves=0.25), 3),
}


def in_parallel(function, jobs):
    with multiprocessing.get_context("forkserver").Pool(2) as pool:
        return pd.concat(pool.starmap(function, jobs, 1), ignore_index=True)


def one_morning(seasons, history, seed):
    logs, days = products.simulated(seasons, seed, history, tested=1)
    with tempfile.TemporaryDirectory() as folder:
        rows = errors(products.workspace_of(Path(folder), logs), days)
    return rows.assign(seasons=seasons, history=history)


def table(rows):
    figures = summary(rows).to_pandas().assign(mse=lambda frame: frame["mse"] * 1e4)
    wide = figures.pivot_table("mse", "users_over", "model", sort=False).round(1)
    best = rows[rows["model"] == "best"]
    return wide.assign(covered=round(best["actual"].between(best["low"], best["high"]).mean(), 3))


def forecasts():
    rows = in_parallel(one_morning, product(SEASONS, (7, 28), SEEDS))
    print(rows.groupby(["seasons", "history"], sort=False).apply(table).to_string())


def one_fortnight(seed):
    """Tests that run side by side for 14 days, and are read every hour."""
    logging.disable()
    offers = [
        Offer(f"{name} {n}", "growth", {"treated": treatment}, reach=0.25, days=(-13, 0))
        for name, (treatment, count) in TESTS.items()
        for n in range(count)
    ]
    logs, days = products.simulated("calm", seed, 7, 13, users=24_000, offers=offers)
    first, last = clock.cutoffs(days[0], "UTC")[0], clock.day_end(days[-1] + clock.DAY, "UTC")
    with tempfile.TemporaryDirectory() as folder:
        workspace = products.workspace_of(Path(folder), logs)
        hourly.run(workspace, clock.cutoffs_between(first, last, "UTC"))
        tests = query(
            workspace,
            f"""SELECT campaign, bool_or(verdict = 'keep') AS keep,
                bool_or(verdict = 'stop') AS stop, bool_or(verdict = 'withheld') AS withheld,
                bool_or(message LIKE '%differs%') AS segment,
                bool_or(verdict <> 'wait' OR message LIKE '%differs%') AS anything,
                min(date - DATE '{days[0]}' + 1) FILTER (verdict IN ('keep', 'stop')) AS day,
                max(users) AS users
            FROM campaign_verdict GROUP BY 1""",
        ).to_pandas()
        covered = query(
            workspace,
            """SELECT avg((figure BETWEEN next_hour_low AND next_hour_high)::INT)
                    FILTER (later.as_of = f.as_of + INTERVAL 1 HOUR) AS next_hour_covered,
                avg((figure BETWEEN end_of_day_low AND end_of_day_high)::INT)
                    FILTER (hour(later.as_of) = 0) AS end_of_day_covered
            FROM (FROM metric_forecast WHERE hour(as_of) IN (6, 11, 18)) f JOIN (
                UNPIVOT cohort_hourly ON click_through, page_views_per_user, purchase_rate
                INTO NAME metric VALUE figure
            ) later USING (date, campaign, tag, tag_value, bucket, metric)""",
        ).to_pylist()[0]
    lifts = logs["truth"].query("bucket == 'treated'").groupby("campaign")["lift"].mean()
    return tests.join(lifts, on="campaign").assign(**covered)


def verdicts():
    tests = in_parallel(one_fortnight, [(seed,) for seed in SEEDS[:4]])
    by_kind = tests.groupby(tests.pop("campaign").str.rsplit(n=1).str[0])
    print(by_kind.mean().round(3).assign(tests=by_kind.size()).to_string())


def completejourney():
    """Every fourth day of its second half-year, at the day's end: its mornings are too small."""
    days = clock.days_from(date(2017, 7, 1), date(2017, 12, 30))[::4]
    with tempfile.TemporaryDirectory() as folder:
        workspace = products.workspace_of(Path(folder), products.complete_journey())
        print(table(errors(workspace, days, hour=24)).to_string())


if __name__ == "__main__":
    for part in (forecasts, verdicts, completejourney):
        if sys.argv[1:] in ([], [part.__name__]):
            part()
