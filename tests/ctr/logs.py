"""Small click logs, and what the models learn from them."""

import numpy as np
import pandas as pd
from scipy.special import expit

from touchline import sql
from touchline.ctr.log import ClickLog
from touchline.pipelines import given
from touchline.pipelines.ctr import fitting
from touchline.settings import Ctr, Layout
from touchline.tables.ads import AD_LOGS


def company_log(rows=4000, seed=0, days=None, first="2026-03-01"):
    """Ads and positions matter, and so does whether the device suits the format."""
    random = np.random.default_rng(seed)
    ad, position, device, form = (random.integers(n, size=rows) for n in (40, 3, 2, 2))
    quality = np.random.default_rng(0).normal(0, 0.7, 40)
    chance = expit(-1.5 + quality[ad] - 0.5 * position + 0.8 * (device == form))
    log = pd.DataFrame(
        {
            "click": random.binomial(1, chance),
            "ad_id": [f"ad-{n}" for n in ad],
            "position": position + 1,
            "device": np.array(["phone", "desktop"])[device],
            "ad_format": np.array(["tall", "wide"])[form],
            "bid": random.lognormal(size=rows).round(3),
        }
    )
    if days:
        seconds = np.sort(random.integers(days * 86_400, size=rows))
        log["timestamp"] = pd.Timestamp(first) + pd.to_timedelta(seconds, "s")
    return log


def prepared(frame, reserve=False, **settings):
    """The survey, the encoder and the lessons."""
    with sql.connect() as db:
        rows = given.read_all(db, frame, AD_LOGS, Layout(), (), located=True).rows
        return fitting.features(ClickLog(db, rows), Ctr(**settings), reserve)
