"""The peers, from a raw log: DuckDB builds the path table that they need."""

import ChannelAttribution
import duckdb
import mam

COLUMNS = {"var_path": "path", "var_conv": "conversions", "var_value": "value", "flg_pro": False}


def path_table(log):
    with duckdb.connect() as db:
        db.execute("SET enable_progress_bar = false")
        return db.sql(
            f"""
            WITH numbered AS (
                SELECT *, coalesce(sum(conversion::INT) OVER (
                    PARTITION BY user_id ORDER BY timestamp
                    ROWS BETWEEN UNBOUNDED PRECEDING AND 1 PRECEDING), 0) AS journey
                FROM '{log}'
            ),
            journeys AS (
                SELECT string_agg(channel, ' > ' ORDER BY timestamp) AS path,
                    max(conversion::INT) AS converted, sum(value) AS value
                FROM numbered GROUP BY user_id, journey
            )
            SELECT path, sum(converted)::BIGINT AS conversions, sum(value) AS value,
                (count(*) - sum(converted))::BIGINT AS nulls
            FROM journeys GROUP BY path"""
        ).df()


def channel_attribution_rules(paths):
    credit = ChannelAttribution.heuristic_models(paths, **COLUMNS)
    return credit.set_index("channel_name")["last_touch_conversions"]


def channel_attribution_markov(paths, order=1):
    credit = ChannelAttribution.markov_model(
        paths, **COLUMNS, var_null="nulls", order=order, ncore=2, verbose=False
    )
    return credit.set_index("channel_name")["total_conversions"]


def _mam(paths):
    outcomes = paths.melt("path", ["conversions", "nulls"], "outcome", "occurrences")
    outcomes = outcomes[outcomes["occurrences"] > 0]
    outcomes["converted"] = outcomes.pop("outcome") == "conversions"
    return mam.MAM(outcomes, "grouped_journey", "path", "converted")


def mam_markov(paths):
    return _by_channel(_mam(paths).run_markov(transition_to_same_state=True))


def mam_shapley(paths):
    return _by_channel(_mam(paths).run_shapley())


def _by_channel(result):
    credit = result.to_pandas()
    return credit.set_index(credit.columns[0]).iloc[:, 0]


def journey_table(touches, conversions, lookback_days=30):
    """The table of paths for a log whose conversions are in a table of their own."""
    with duckdb.connect() as db:
        db.register("touches", touches)
        db.register("orders", conversions)
        return db.sql(
            f"""
            WITH journeys AS (
                SELECT string_agg(channel, ' > ' ORDER BY t.timestamp) AS path,
                    CASE WHEN o.timestamp - t.timestamp < INTERVAL {lookback_days} DAY
                        THEN conversion_id END AS bought,
                    any_value(value) AS value
                FROM touches t ASOF LEFT JOIN orders o
                    ON t.user_id = o.user_id AND t.timestamp <= o.timestamp
                GROUP BY t.user_id, conversion_id, bought
            )
            SELECT path, count(bought) AS conversions, count(*) - count(bought) AS nulls,
                coalesce(sum(value) FILTER (bought IS NOT NULL), 0) AS value
            FROM journeys GROUP BY path"""
        ).df()
