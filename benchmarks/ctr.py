"""The click model's accuracy and speed, beside CatBoost, LightGBM and logistic regression.

python -m benchmarks.ctr [public | simulated | million | ten_million | forty_million]
"""

import sys
import tempfile
import time
from pathlib import Path

import duckdb
import numpy as np
import pandas as pd

from benchmarks import click_logs
from benchmarks.speed import alone, measured
from touchline.ctr.outcomes import Outcomes
from touchline.simulate.search_ads import search_ads

SEED = 1000  # the models were tuned on seed 1, and on kdd12_train.csv


def expanded(rows):
    """A weighted row for the clicks, and one for the rest."""
    if "impression" not in rows:
        return rows.assign(weight=1)
    misses = rows.assign(weight=rows["impression"] - rows["click"], click=0)
    return pd.concat([rows.assign(weight=rows["click"], click=1), misses]).query("weight > 0")


def columns(rows):
    """Each id as a category, and each number, ids among them, as a number."""
    rows = rows.drop(columns=["click", "impression", "timestamp", "weight"], errors="ignore")
    ids = [n for n in rows if rows[n].dtype.kind != "f" or (rows[n] % 1 == 0).all()]
    return rows[ids].astype(str), rows.select_dtypes("number").astype(float).add_suffix("_value")


def catboost(train, test):
    from catboost import CatBoostClassifier

    rows, began = expanded(train), time.perf_counter()
    ids, numbers = columns(rows)
    model = CatBoostClassifier(verbose=0, allow_writing_files=False, cat_features=list(ids))
    model.fit(pd.concat([ids, numbers], axis=1), rows["click"], sample_weight=rows["weight"])
    took = time.perf_counter() - began
    return model.predict_proba(pd.concat(columns(test), axis=1))[:, 1], took, ""


def lightgbm(train, test):
    """On out-of-fold rates, stopping early."""
    import lightgbm
    from sklearn.model_selection import train_test_split
    from sklearn.preprocessing import TargetEncoder

    began, (ids, numbers), encoder = time.perf_counter(), columns(train), TargetEncoder()
    features = np.hstack([encoder.fit_transform(ids, train["click"]), numbers])
    x, check_x, y, check_y = train_test_split(features, train["click"], random_state=0)
    model = lightgbm.train(
        {"objective": "binary", "learning_rate": 0.03, "verbose": -1},
        lightgbm.Dataset(x, y),
        2000,
        [lightgbm.Dataset(check_x, check_y)],
        callbacks=[lightgbm.early_stopping(50, verbose=False)],
    )
    took, (ids, numbers) = time.perf_counter() - began, columns(test)
    return model.predict(np.hstack([encoder.transform(ids), numbers])), took, ""


def logistic(train, test):
    from scipy import sparse
    from sklearn.linear_model import LogisticRegressionCV
    from sklearn.preprocessing import OneHotEncoder, QuantileTransformer

    began, (ids, numbers) = time.perf_counter(), columns(train)
    hot, ranks = OneHotEncoder(handle_unknown="ignore").fit(ids), QuantileTransformer().fit(numbers)

    def design(rows):
        ids, numbers = columns(rows)
        return sparse.hstack([hot.transform(ids), ranks.transform(numbers)], "csr")

    model = LogisticRegressionCV(Cs=np.logspace(-3, 0.5, 8), cv=3, scoring="neg_log_loss")
    model.fit(design(train), train["click"])
    return model.predict_proba(design(test))[:, 1], time.perf_counter() - began, ""


def ours(train, test, timed_scoring=True):
    """From files, with its imports. Then it scores many rows, for the rate."""
    import touchline

    with tempfile.TemporaryDirectory() as folder:
        took, memory, _ = measured(lambda: touchline.train_ctr(train, folder))
        chances = touchline.predict_ctr(folder, test)["ctr"].to_numpy()
        if not timed_scoring:
            return chances, took, f"{memory / 2**20:.1f} GB"
        many = train if train.suffix == ".txt" else pd.concat([pd.read_csv(test)] * 25)
        scoring, _, scored = measured(lambda: touchline.predict_ctr(folder, many))
    return chances, took, f"{memory / 2**20:.1f} GB; scores {len(scored) / scoring:,.0f} rows/s"


def show(log, model, test, chances, seconds, note):
    shown = test["impression"] if "impression" in test else np.ones(len(test))
    outcomes = Outcomes(np.asarray(test["click"], float), np.asarray(shown, float))
    figures = f"{outcomes.auc(chances):.4f} | {outcomes.log_loss(chances):.4f} | {seconds:.0f}"
    print(f"| {log} | {model} | {figures} | {note} |", flush=True)


def public(folder):
    for log in click_logs.LOGS:
        train, test = log()
        train.to_csv(folder / "train.csv", index=False)
        test.drop(columns="click").to_csv(folder / "ads.csv", index=False)
        show(
            log.__name__, "Touchline", test, *alone(ours, folder / "train.csv", folder / "ads.csv")
        )
        for peer in (catboost, lightgbm, logistic):
            show(log.__name__, peer.__name__, test, *alone(peer, train, test))


def written(folder, rows):
    ads = search_ads(rows + 200_000, SEED)
    ads.write(folder)
    for name, part in {"training": ads.log[:rows], "test": ads.log.iloc[rows:, 2:]}.items():
        part.to_csv(folder / f"{name}.txt", sep="\t", header=False, index=False)
    log = ads.log.merge(ads.profiles, how="left").fillna(0)
    return log[: min(rows, 10**6)], log[rows:], ads.chance[rows:].to_numpy()


def simulated(folder, rows=200_000, peer=True):
    (train, test, truth), name = alone(written, folder, rows), f"{rows:,} simulated rows"
    show(name, "true chances", test, truth, 0, "")
    show(name, "Touchline", test, *alone(ours, folder / "training.txt", folder / "test.txt"))
    if peer:
        show(name, "catboost", test, *alone(catboost, train, test))


def million(folder):
    simulated(folder, 10**6)


def ten_million(folder):
    simulated(folder, 10**7, peer=False)


def forty_million(folder):
    """For the memory alone, since copies of a log give away each other's clicks.

    Each has users and queries of its own, enough to fill their count tables to the limit.
    """
    alone(written, folder, 2 * 10**6)
    # Each file's columns that hold a user or a query.
    for name, ids in {
        "training": (7, 11),
        "userid_profile": (0,),
        "queryid_tokensid": (0,),
    }.items():
        path, copies = folder / f"{name}.txt", folder / "copies"
        rows = duckdb.read_csv(path, sep="\t", header=False, all_varchar=True)
        columns = (
            f"{c}::UBIGINT + sign({c}::UBIGINT)::UBIGINT * (range * 10000000)::UBIGINT"
            if n in ids
            else c
            for n, c in enumerate(rows.columns)
        )
        query = f"SELECT {', '.join(columns)} FROM rows, range(20)"
        duckdb.sql(query).write_csv(str(copies), sep="\t", header=False)
        copies.replace(path)
    _, seconds, note = alone(ours, folder / "training.txt", folder / "test.txt", False)
    print(f"| 40,000,000 copied rows | Touchline | | | {seconds:.0f} | {note} |")


if __name__ == "__main__":
    print("| log | model | AUC | log loss | seconds | |\n| --- | --- | --- | --- | --- | --- |")
    for part in (public, simulated, million, ten_million, forty_million):
        if part.__name__ in (sys.argv[1:] or [part.__name__]):
            with tempfile.TemporaryDirectory() as temporary:
                part(Path(temporary))
