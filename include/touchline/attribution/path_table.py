"""A table of paths, such as ChannelAttribution's, as events: each row stands as one user."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from touchline import sql
from touchline.attribution.channels import ChannelNames
from touchline.attribution.events import Conversions, Events, Touches
from touchline.labels import encode
from touchline.settings import Settings
from touchline.tables.results import DEFAULT_TYPE, NO_CAMPAIGN


def path_events(db: sql.Connection, table: str, settings: Settings) -> Events:
    rows = sql.arrow(
        db,
        f"""SELECT [trim(step) FOR step IN split(path, '>') IF trim(step) <> ''] AS steps,
            total_conversions AS count, coalesce(total_conversion_value, 0) AS value,
            coalesce(total_null, 0) AS nulls
        FROM {table} ORDER BY ALL""",
    )
    steps = rows["steps"].combine_chunks()
    names = ChannelNames(settings.channels)
    channel, channels = encode(pa.chunked_array([steps.flatten()]), names.resolve)
    user = pc.list_parent_indices(steps).to_numpy()[channel >= 0]
    # Steps are a microsecond apart, which keeps their order and puts all inside any lookback.
    time = np.arange(len(user)) - np.searchsorted(user, user, "right")
    none = np.zeros(len(user), np.int8)
    touches = Touches(
        user, time, channel[channel >= 0], none, none, channels, [NO_CAMPAIGN], ["click"]
    )

    count, value, nulls = (rows[name].to_numpy() for name in ("count", "value", "nulls"))
    buyer = np.flatnonzero(count)
    zeros = np.zeros(len(buyer), np.int64)
    conversions = Conversions(
        buyer, zeros, value[buyer], count[buyer], zeros, [DEFAULT_TYPE], pa.table({})
    )
    return Events(touches, conversions, len(rows), nulls=nulls)
