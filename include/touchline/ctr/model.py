"""A trained click model, and scoring a log with it."""

from functools import partial

import numpy as np
import pyarrow as pa
from scipy.special import logit
from threadpoolctl import threadpool_limits

from touchline import arrays, sql
from touchline.arrays import Floats
from touchline.ctr.encoder import Encoder
from touchline.ctr.log import ClickLog
from touchline.ctr.stages import Ensemble
from touchline.saved import Saved

BATCH_ROWS = 50_000
LARGE_BATCH_ROWS = 150_000  # once there are enough for every core: more rows share each text
SHUFFLED_ROWS = 2000


class ClickModel(Saved):
    encoder: Encoder
    ensemble: Ensemble

    def chances(self, rows: pa.Table) -> Floats:
        """Of encoded rows."""
        return self.ensemble.chances(self.encoder.features(rows))

    def scored(self, log: ClickLog, labelled: bool = False) -> pa.Table:
        """Each row's `ctr`, and if `labelled` its click and impression, by file and line."""
        kept = ["file", "line", *["click", "impression"] * labelled]
        size = int(np.clip(sql.count(log.db, log.rows) // 16, BATCH_ROWS, LARGE_BATCH_ROWS))
        reader = log.db.sql(f"FROM {self._encoded(log, labelled)}").to_arrow_reader(size)
        parts = [reader.schema.empty_table().select(kept).append_column("ctr", [np.empty(0)])]
        with threadpool_limits(1):
            parts += log.engine.each_small(partial(self._score, kept), map(pa.table, reader))
        return pa.concat_tables(parts).sort_by([("file", "ascending"), ("line", "ascending")])

    def importance(self, log: ClickLog, rows: int, seed: int) -> dict[str, float]:
        """How far shuffling each column moves the log odds, on average, in a log of `rows`."""
        some = log.where(f"hash(line) % {rows // SHUFFLED_ROWS + 1} = 0")
        given = sql.arrow(log.db, f"FROM {self._encoded(some)} ORDER BY file, line")
        other = given.take(np.random.default_rng(seed).permutation(len(given)))

        def log_odds(shuffled: str | None) -> Floats:
            columns = {
                n: (other if n.partition(" ")[2] == shuffled else given)[n]
                for n in given.column_names
            }
            return logit(self.chances(pa.table(columns)))

        names = [column.name for column in self.encoder.columns]
        usual, *moved = arrays.at_once(*(partial(log_odds, name) for name in (None, *names)))
        shifts = {n: float(np.abs(own - usual).mean()) for n, own in zip(names, moved, strict=True)}
        return dict(sorted(shifts.items(), key=lambda pair: -pair[1]))

    def _encoded(self, log: ClickLog, labelled: bool = False) -> str:
        return log.with_texts(log.encoded(self.encoder.columns, labelled), self.encoder.columns)

    def _score(self, kept: list[str], rows: pa.Table) -> pa.Table:
        return rows.select(kept).append_column("ctr", [self.chances(rows)])
