"""How far each model is from the true causes, in each simulated market.

python -m benchmarks.truth [errors | coverage] [FIRST_SEED]
"""

import contextlib
import io
import logging
import sys
from datetime import UTC, datetime

import pandas as pd

import touchline
from touchline.simulate.exports import as_logs
from touchline.simulate.markets import MARKETS, simulate_market

USERS, DAYS = 100_000, 60
MODELS = [
    *("last_touch", "first_touch", "linear", "position", "time_decay", "shapley"),
    *("probabilistic", "bagged_logistic", "markov", "funnel", "incremental"),
]
# Nobody pays for these, so no model is charged for crediting them.
NOT_ADS = ["(baseline)", "(unattributed)", "direct", "organic"]


def market(name, seed, users=USERS):
    return as_logs(simulate_market(name, users, DAYS, seed), datetime(2026, 1, 1, tzinfo=UTC), seed)


def attributed(logs, models, **options):
    others = {name: logs.get(name) for name in ("identities", "holdouts")}
    return touchline.attribute(
        logs["touchpoints"], logs["conversions"], models=models, **others, **options
    )


def misplaced(credit, truth):
    """The share of ad-caused credit that is on the wrong channel."""
    ours, true = (series.drop(NOT_ADS, errors="ignore") for series in (credit, truth))
    return (
        (ours / ours.sum()).sub(true / true.sum(), fill_value=0).abs().sum() / 2
        if ours.sum()
        else 1
    )


def peer_credit(logs):
    """The peers get identities resolved, and our journeys as their table of paths."""
    from benchmarks import peers

    users = logs["identities"].set_index("anonymous_id")["user_id"]
    touches = logs["touchpoints"]
    touches = touches.assign(user_id=touches["user_id"].map(users).fillna(touches["user_id"]))
    paths = peers.journey_table(touches, logs["conversions"])
    return {
        "ChannelAttribution Markov": peers.channel_attribution_markov(paths),
        "marketing-attribution-models Shapley": peers.mam_shapley(paths),
    }


def errors(seeds):
    rows = []
    for name in MARKETS:
        for seed in seeds:
            logs = market(name, seed)
            truth = logs["truth"].groupby("channel")["credit"].sum()
            credit = attributed(logs, MODELS).set_index(["model", "channel"])["conversions"]
            with contextlib.redirect_stdout(io.StringIO()):
                found = {model: credit[model] for model in MODELS} | peer_credit(logs)
            rows.append({"market": name} | {m: misplaced(c, truth) for m, c in found.items()})
    means = pd.DataFrame(rows).groupby("market", sort=False).mean().T
    best_peer = means.loc[["last_touch", *means.index[-2:]]].min()
    table = means.map("{:.1%}".format)
    table.loc["incremental / best peer"] = (means.loc["incremental"] / best_peer).map(
        "{:.2f}".format
    )
    return table


def coverage(seeds):
    """The share of channels whose true conversions lie in incremental's 90% interval."""
    rows = []
    for name in MARKETS:
        for seed in seeds:
            logs = market(name, seed, USERS // 2)
            credit = attributed(logs, "incremental", intervals=True).set_index("channel")
            credit = credit.drop(NOT_ADS, errors="ignore")
            truth = (
                logs["truth"].groupby("channel")["credit"].sum().reindex(credit.index, fill_value=0)
            )
            rows += [(name, covered) for covered in truth.between(credit["low"], credit["high"])]
    covered = pd.DataFrame(rows, columns=["market", "covered"]).groupby("market", sort=False).mean()
    return covered.T.map("{:.0%}".format)


if __name__ == "__main__":
    logging.getLogger("touchline").setLevel(logging.ERROR)
    first = int(sys.argv[2]) if sys.argv[2:] else 1000
    for measure, count in ((errors, 5), (coverage, 20)):
        if sys.argv[1:2] in ([], [measure.__name__]):
            print(measure(range(first, first + count)).to_markdown(), end="\n\n", flush=True)
