"""Finding a column that gives the click away, which no ad has before it is shown."""

import re

import numpy as np
import pandas as pd
import pyarrow as pa

from touchline.ctr.outcomes import Outcomes
from touchline.ctr.roles import Column
from touchline.errors import InputError

TOO_GOOD = 0.98
LEAST_ROWS, AGGREGATED = 20, 20
OUTCOME = re.compile(
    r"((avg|total|all|unique|link|amount)_)?"
    r"(cost|spen[dt]|ctr|cpc|cpm|cpa|roas|revenue|clicks|conv(ersions?)?|purchases|sessions)"
    r"(_(micros|value|rate|usd|eur|gbp))?"
)


def refuse_leaks(columns: list[Column], rows: pa.Table, outcomes: Outcomes) -> None:
    for column in columns:
        if not column.given and (sign := _sign(column, rows, outcomes)):
            raise InputError(
                f"The column {column.name} leaks the label: {sign}. Leave it out with --role "
                f'{column.name}=ignore, or with {column.name} = "ignore" under [ctr.roles]. If it '
                f"really is known before the ad is shown, give it the role {column.role}."
            )


def _sign(column: Column, rows: pa.Table, outcomes: Outcomes) -> str | None:
    # Over many impressions even a copy of the clicks is a weak sign, so there the name must tell.
    if (
        column.numeric
        and np.median(rows["impression"]) > AGGREGATED
        and OUTCOME.fullmatch(column.name)
    ):
        return "by its name, it is a result of the row's own impressions"
    form = "value" if column.role == "number" else "key"
    code = pd.factorize(rows[f"{form} {column.name}"].to_numpy(), use_na_sentinel=False)[0]
    unusual, clicked = code != np.bincount(code).argmax(), outcomes.clicks > 0
    if (
        unusual.sum() >= LEAST_ROWS
        and clicked[~unusual].mean() < TOO_GOOD / 2 < TOO_GOOD <= clicked[unusual].mean()
    ):
        return "a row has a click whenever it differs from its usual value"

    # Each half of the rows is scored by the other half's rates.
    half, size = np.random.default_rng(0).integers(2, size=len(code)), 2 * code.max() + 2
    clicks, impressions = (np.bincount(2 * code + half, part, size) for part in outcomes)
    scores = [((clicks + outcomes.rate) / (impressions + 1))[2 * code + 1 - half]]
    if column.numeric:
        value = rows[f"value {column.name}"].to_numpy()
        scores += [np.nan_to_num(value, nan=-np.inf), np.nan_to_num(-value, nan=-np.inf)]
        for name, label in {"clicks": outcomes.clicks, "CTR": np.divide(*outcomes)}.items():
            if pd.Series(value).corr(pd.Series(label)) > 0.995:
                return f"it follows the row's own {name}"
    best = max(outcomes.auc(score) or 0 for score in scores)
    return f"it alone has an AUC of {best:.3f}" if best > TOO_GOOD else None
