"""Raw touch logs to time on: 30 days, Zipf channels, 1.3 conversions in 100 touches, shuffled."""

from dataclasses import dataclass
from pathlib import Path

import duckdb
import numpy as np
import pyarrow as pa

START_MICROS = 1_767_225_600_000_000  # 2026-01-01


@dataclass(frozen=True)
class LogShape:
    touches: int
    channels: int = 12
    text_ids: bool = False
    touches_a_user: int = 4
    suffix: str = "parquet"

    def __str__(self):
        ids = "32-character" if self.text_ids else "integer"
        return (
            f"{self.touches:,} touches, {self.touches_a_user} a user, "
            f"{self.channels} channels, {ids} ids, {self.suffix}"
        )

    def write(self, folder: Path) -> Path:
        path = folder / f"{str(self).replace(' ', '')}.{self.suffix}"
        if path.exists():
            return path
        random, count = np.random.default_rng(0), self.touches
        zipf = 1 / np.arange(1, self.channels + 1)
        names = pa.array([f"channel_{n:03}" for n in range(self.channels)])
        converts = random.random(count) < 0.013
        times = START_MICROS + random.integers(0, 30 * 86_400 * 10**6, count)
        log = pa.table(
            {
                "user_id": random.integers(0, count // self.touches_a_user, count),
                "timestamp": pa.array(times, pa.timestamp("us")),
                "channel": names.take(random.choice(self.channels, count, p=zipf / zipf.sum())),
                "conversion": converts,
                "value": np.where(converts, random.lognormal(4, 1, count).round(2), 0),
            }
        )
        user = "md5(user_id::VARCHAR)" if self.text_ids else "user_id"
        with duckdb.connect() as db:
            db.register("log", log)
            db.execute("SET enable_progress_bar = false")
            db.execute(f"COPY (SELECT * REPLACE ({user} AS user_id) FROM log) TO '{path}'")
        return path
