"""How much the weekly plan and bids gain where the truth is known, and how fast they are made.

python -m benchmarks.budget [plans | auction | hillstrom | speed]
"""

import logging
import sys
import tempfile
import time
import warnings
from datetime import date
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks.click_logs import DATA
from benchmarks.markets import START, Auction, Spending
from benchmarks.products import workspace_of
from benchmarks.retention import in_parallel
from touchline import clock
from touchline.bidding.uplift import FOLDS, Differences, Rows, Surprises
from touchline.budget.pot import METHODS
from touchline.pipelines import weekly
from touchline.pipelines.budget import reading
from touchline.pipelines.query import query

SEEDS = range(1000, 1010)  # the methods were tuned on seeds under 100
RUNS = [("incremental", 0.3), ("incremental", 1), ("last_touch", 1), ("markov", 1)]


def last_day(market):
    return START.date() + (market.days - 1) * clock.DAY


def one_market(seed):
    logging.disable()
    market, shares = Spending(seed=seed), []
    with tempfile.TemporaryDirectory() as folder:
        workspace = workspace_of(Path(folder), market.logs(), "attribution.models = ['last_touch']")
        for model, change in RUNS:
            chosen = weekly.overridden(workspace, model=model, max_change=change)
            weekly.run(chosen, last_day(market), ["budget"])
            for method in METHODS:
                plan = reading.latest(workspace, method=method).to_pandas().set_index("channel")
                shares.append((change, method, model, market.share_of_best(plan["budget"], change)))
    return pd.DataFrame(shares, columns=["max_change", "method", "model", "share"])


def plans(seeds=SEEDS[:8]):
    shares = in_parallel(one_market, [(seed,) for seed in seeds])
    by_plan = shares.groupby(["max_change", "method", "model"])["share"]
    print(by_plan.agg(["mean", "median", "min"]).round(3).to_string())


def one_auction(seed, held_out_share):
    logging.disable()
    market = Auction(seed=seed, held_out_share=held_out_share)
    with tempfile.TemporaryDirectory() as folder:
        workspace = workspace_of(Path(folder), market.logs(), "")
        weekly.run(workspace, last_day(market), ["bids"])
        bids = query(workspace, "FROM lift_bids").to_pandas().set_index("user_id")
    rows = [(held_out_share, kind, *market.outcome(bids[kind])) for kind in ("bid", "value_bid")]
    return pd.DataFrame(rows, columns=["held_out", "bids", "caused", "by_last_touch"])


def auction(seeds=SEEDS[:4]):
    rows = in_parallel(one_auction, [(seed, share) for seed in seeds for share in (0, 0.3)])
    print(rows.groupby(["held_out", "bids"]).mean().round().to_string())


def our_uplift(features, categories, treated, visited, seed):
    rows = Rows(
        features, categories, np.random.default_rng(seed).integers(FOLDS, size=len(treated))
    )
    surprises = Surprises.randomised(rows, treated, np.ones(len(treated)), visited)
    return Differences.of(rows, surprises.beyond(0, np.zeros(len(treated), int)))


def one_split(seed):
    """Either e-mail against none, with 30% of the customers held out."""
    from lightgbm import LGBMClassifier
    from sklearn.linear_model import LogisticRegression
    from sklearn.model_selection import train_test_split
    from sklift.metrics import qini_auc_score
    from sklift.models import ClassTransformation, SoloModel, TwoModels

    warnings.simplefilter("ignore", FutureWarning)
    data = pd.read_csv(DATA / "hillstrom.csv")
    treated, visited = (data["segment"] != "No E-Mail").to_numpy(), data["visit"].to_numpy(bool)
    tags = data.drop(columns=["segment", "visit", "conversion", "spend"])
    texts = [n for n, name in enumerate(tags) if tags[name].dtype.kind not in "if"]
    codes = tags.apply(lambda c: c if c.dtype.kind in "if" else c.factorize()[0]).to_numpy(
        "float32"
    )
    numbers = pd.get_dummies(tags).astype(float).pipe(lambda x: (x - x.mean()) / x.std()).to_numpy()
    learn, test = train_test_split(np.arange(len(data)), test_size=0.3, random_state=seed)
    scores = {
        "Touchline": our_uplift(codes[learn], texts, treated[learn], visited[learn], seed)(
            codes[test]
        )
    }
    learners = {
        "logistic": LogisticRegression,
        "LightGBM": lambda: LGBMClassifier(num_leaves=8, learning_rate=0.05, verbose=-1, n_jobs=1),
    }
    for name, learner in learners.items():
        peers = {
            "SoloModel": SoloModel(learner()),
            "SoloModel with interactions": SoloModel(learner(), "treatment_interaction"),
            "TwoModels": TwoModels(learner(), learner()),
            "TwoModels, ddr_control": TwoModels(learner(), learner(), "ddr_control"),
            "ClassTransformation": ClassTransformation(learner()),
        }
        for peer, model in peers.items():
            model.fit(numbers[learn], visited[learn] * 1, treated[learn] * 1)
            scores[f"{peer}, {name}"] = model.predict(numbers[test])
    truth = {"y_true": visited[test] * 1, "treatment": treated[test] * 1}
    return pd.DataFrame(
        [{name: qini_auc_score(uplift=own, **truth) for name, own in scores.items()}]
    )


def hillstrom(seeds=range(1000, 1030)):
    qinis = in_parallel(one_split, [(seed,) for seed in seeds])
    behind = qinis.rsub(qinis["Touchline"], axis=0)
    figures = {"qini": qinis.mean(), "behind": behind.mean(), "standard_error": behind.sem()}
    print(pd.DataFrame(figures).sort_values("qini", ascending=False).round(4).to_string())


def _timed(owner, name, spent):
    """From now on, keep the time that a function takes, and its last arguments."""
    function = getattr(owner, name)

    def timed(*arguments):
        began = time.perf_counter()
        result = function(*arguments)
        spent[name] = spent.get(name, (0,))[0] + time.perf_counter() - began, arguments, result
        return result

    setattr(owner, name, timed)


def wide_logs(users, channels, touches, days):
    """Each touch has some chance of bringing a conversion."""
    random = np.random.default_rng(SEEDS[0])
    spend = random.lognormal(3, 0.3, (channels, days)) * random.lognormal(0, 0.7, (channels, 1))
    cell = random.choice(spend.size, touches, p=spend.ravel() ** 0.7 / (spend**0.7).sum())
    names, user = (
        np.array([f"channel {n}" for n in range(channels)]),
        random.integers(users, size=touches),
    )
    when = START + pd.to_timedelta(cell % days + random.random(touches), "D").round("s")
    shown = pd.DataFrame({"user_id": user, "timestamp": when, "channel": names[cell // days]})
    orders = shown[random.random(touches) < 0.01 * (1 + user % 3)].drop(columns="channel")
    orders["timestamp"] += pd.to_timedelta(random.exponential(1, len(orders)), "D").round("s")
    dates = np.tile(pd.date_range(START.date(), periods=days).date, channels)
    return {
        "touchpoints": shown,
        "conversions": orders.assign(value=50),
        "spend": pd.DataFrame(
            {"date": dates, "channel": names.repeat(days), "cost": spend.ravel()}
        ),
        "user_tags": pd.DataFrame({"user_id": range(users), "tier": np.arange(users) % 3}),
    }


def speed():
    from touchline import boosting
    from touchline.pipelines.budget import bids, planning

    logging.disable()
    spent = {}
    _timed(planning, "planned", spent)
    folds, train = [], boosting.train

    def kept(settings, trees, rows, check):
        booster = train(settings, trees, rows, check)
        folds.extend([(rows["data"], booster)] * (settings["objective"] == "l2"))
        return booster

    boosting.train = kept
    _timed(bids.Bidder, "__call__", spent)
    for part, shape, day in (
        ("budget", (500_000, 500, 2_000_000, 91), date(2026, 4, 1)),
        ("bids", (1_050_000, 12, 4_500_000, 42), date(2026, 2, 11)),
    ):
        with tempfile.TemporaryDirectory() as folder:
            workspace, began = (
                workspace_of(Path(folder), wide_logs(*shape), ""),
                time.perf_counter(),
            )
            weekly.run(workspace, day, [part])
            print(f"run weekly --part {part}, with ingest: {time.perf_counter() - began:.1f} s")
            rows = query(workspace, "SELECT count(*) FROM lift_bids")[0][0].as_py()
    print(f"the plans of 500 channels, from their credit: {spent['planned'][0]:.2f} s")

    # The same trees: each fold's, on as many rows. Ours also reads, makes features and writes.
    bare = 0
    for data, booster in folds:
        began = time.perf_counter()
        booster.predict(np.resize(data, (1_000_000, data.shape[1])), num_threads=2)
        bare += (time.perf_counter() - began) * rows / 1_000_000
    print(f"{rows:,} bids: {spent['__call__'][0]:.1f} s; LightGBM's bare prediction: {bare:.1f} s")


if __name__ == "__main__":
    for part in (plans, auction, hillstrom, speed):
        if sys.argv[1:] in ([], [part.__name__]):
            part()
