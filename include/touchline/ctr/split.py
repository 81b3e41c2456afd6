"""Which rows each fit learns from, and which judge it.

A log is cut into parts: stretches of time where it has time, and else by line number.
"""

from typing import Self

import numpy as np

from touchline.arrays import Flags, Ints
from touchline.saved import Saved

SHARES = 11  # a hold-out is one of this many
LEAST_TIMED_PARTS = 5
SMALL_ROWS = 100_000  # up to this, one hold-out would be too noisy, so several take turns
FOLDS, TIMED_FOLDS = 5, 3


class Round(Saved):
    learns: list[int]
    predicts: list[int]


class Split(Saved):
    starts: list[int]  # of each part but the first, in microseconds; none if there is no time
    blend: list[int]  # the first hold-out
    choose: list[int]  # the second
    judge: list[int]  # which only the model card and the promotion see
    rounds: list[Round]  # the last is the refit

    @classmethod
    def of(cls, times: Ints, rows: int, reserve: bool) -> Self:
        """`times` is an even sample. With `reserve`, not even the refit sees the newest parts."""
        marks = np.arange(2 * SHARES if len(times) else 0) * len(times) // (2 * SHARES)
        starts = np.unique(np.sort(times)[marks])[1:].tolist()
        starts = starts if len(starts) + 1 >= LEAST_TIMED_PARTS else []
        parts = list(range(len(starts) + 1 if starts else SHARES))
        unit = max(round(len(parts) / SHARES), 1)
        rest, judge = parts[:-unit], parts[-unit:]
        if rows > SMALL_ROWS:
            folds, chosen = [rest[-2 * unit :]], unit
        else:
            held = rest[len(rest) // 2 :] if starts else rest
            count = min(TIMED_FOLDS if starts else FOLDS, len(held))
            folds = [f.tolist() for f in np.array_split(held, count)]
            chosen = max(len(held) // 3, 1)
        rounds = [
            Round(learns=rest[: f[0]] if starts else [p for p in rest if p not in f], predicts=f)
            for f in folds
        ]
        held = [part for fold in folds for part in fold]
        if reserve:
            rounds.append(Round(learns=rest, predicts=judge))
        else:
            rounds[-1].predicts = [*folds[-1], *judge]
            rounds.append(Round(learns=parts, predicts=[]))
        return cls(
            starts=starts, blend=held[:-chosen], choose=held[-chosen:], judge=judge, rounds=rounds
        )

    @property
    def parts(self) -> int:
        return self.judge[-1] + 1

    def part(self, time: str) -> str:
        """SQL for a row's part. With no time, a row keeps its part as the log grows."""
        if self.starts:
            return f"({' + '.join(f'({time} >= {start})::INT' for start in self.starts)})"
        return f"((line % 4294967296)::UBIGINT * 2654435761 % 4294967296 * {SHARES} >> 32)::INT"

    def counted(self) -> list[Flags]:
        """[part, other]: whether a part's features may count another's clicks.

        One for each round; or one for all of them, where there is time.
        """
        parts = np.arange(self.parts)
        if self.starts:
            return [(parts < parts[:, None]) & ~np.isin(parts, self.judge)]
        return [np.isin(parts, each.learns) & (parts != parts[:, None]) for each in self.rounds]
