"""The local engine: a loop, which bounds the memory."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from itertools import pairwise

import pyarrow as pa

from touchline.settings import Settings
from touchline.storage import Place, passing_folder

SMALL_ROWS = 1_250_000


class Engine:
    """Work must be fit to pickle and to run twice, since another engine may do both."""

    def __init__(self, shard_rows: int | None = None) -> None:
        self.shard_rows = shard_rows or Settings().rows_at_once
        self.small_rows = min(self.shard_rows, SMALL_ROWS)

    def each[Shard, Result](
        self, work: Callable[[Shard], Result], shards: Iterable[Shard]
    ) -> Iterator[Result]:
        """Each shard's result, in order. One shard may take all the memory and every core."""
        return map(work, shards)

    def each_small[Shard, Result](
        self, work: Callable[[Shard], Result], shards: Iterable[Shard], rows: int = SMALL_ROWS
    ) -> Iterator[Result]:
        """The same for work that takes one core, and the memory of so many `rows`."""
        threads = self.threads(rows)
        with ThreadPoolExecutor(threads) as pool:
            begun: deque[Future[Result]] = deque()
            for shard in shards:
                begun.append(pool.submit(work, shard))
                if len(begun) > 2 * threads:
                    yield begun.popleft().result()
            yield from (job.result() for job in begun)

    def threads(self, rows: int) -> int:
        """How many such pieces of work this machine may do at once."""
        return min(max(self.shard_rows // rows, 2), pa.cpu_count())

    @contextmanager
    def scratch(self) -> Iterator[Place]:
        """A passing folder that every worker sees."""
        with passing_folder() as folder:
            yield folder

    def ranges(self, rows: int, size: int) -> list[range]:
        """`range(size)` in even parts, as many as it takes for each to have few enough rows."""
        parts = min(max(-(-rows // self.shard_rows), 1), size)
        return [range(*ends) for ends in pairwise(size * n // parts for n in range(parts + 1))]

    def groups[Shard](self, rows: dict[Shard, int]) -> list[list[Shard]]:
        """Things in their order, grouped so that few enough rows go together."""
        groups, held = list[list[Shard]](), 0
        for thing, count in rows.items():
            if not groups or held + count > self.shard_rows:
                groups.append([])
                held = 0
            groups[-1].append(thing)
            held += count
        return groups
