"""A folder of A/B tests: their trials, and their subjects in files that each hold some keys."""

import hashlib
import uuid
from collections.abc import Iterable, Iterator
from datetime import date
from functools import cached_property
from typing import NamedTuple

import numpy as np
import pandas as pd

from touchline.arrays import Ints
from touchline.labels import fold
from touchline.retention.fingerprints import span
from touchline.retention.trial import Subjects, Trial
from touchline.saved import Saved
from touchline.storage import Place


class Sheet(NamedTuple):
    """A file of subjects."""

    name: str
    start: int  # of their keys
    stop: int
    rows: int


class Filed(Saved):
    trial: Trial
    sheets: list[Sheet] = []


class _Test(Saved):
    by_horizon: dict[int, Filed]


class _Index(Saved):
    last_days: dict[str, date]  # by campaign


class Archive:
    def __init__(self, folder: Place) -> None:
        self.folder, self.index = folder, folder / "tests.npz"  # the index is written last

    @cached_property
    def last_days(self) -> dict[str, date]:
        """On which each campaign exposed somebody."""
        return _Index.load(self.index).last_days

    def trials(self, campaign: str) -> dict[int, Filed]:
        known = fold(campaign) in map(fold, self.last_days)
        return _Test.load(self._file(campaign)).by_horizon if known else {}

    def within(self, sheets: Iterable[Sheet], keys: range) -> Iterator[Subjects]:
        for sheet in sheets:
            if sheet.start < keys.stop and keys.start < sheet.stop:
                own = Subjects.load(self.folder / sheet.name)
                whole = keys.start <= sheet.start and sheet.stop <= keys.stop
                kept = (own.user >= keys.start) & (own.user < keys.stop)
                yield own if whole else own.take(np.flatnonzero(kept))

    def rows_of(self, sheets: Iterable[Sheet], users: Ints) -> list[Subjects]:
        return [
            own.take(np.flatnonzero(pd.Index(own.user).isin(users)))
            for own in self.within(sheets, span(users))
        ]

    def add(self, subjects: Subjects) -> Sheet:
        name, keys = f"{uuid.uuid4().hex}.npz", span(subjects.user)
        subjects.save(self.folder / name)
        return Sheet(name, keys.start, keys.stop, len(subjects.user))

    def file(self, campaign: str, by_horizon: dict[int, Filed]) -> None:
        _Test(by_horizon=by_horizon).save(self._file(campaign))

    def close(self, last_days: dict[str, date]) -> None:
        _Index(last_days=last_days).save(self.index)

    def _file(self, campaign: str) -> Place:
        return self.folder / f"{hashlib.sha256(fold(campaign).encode()).hexdigest()[:24]}.npz"
