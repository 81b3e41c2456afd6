"""Which days are off, and which are special."""

from datetime import date
from functools import cache
from typing import Self

from holidays import HolidayBase, country_holidays

from touchline.saved import Saved
from touchline.settings import Settings


class Calendar(Saved):
    country: str | None = None
    special_days: dict[str, list[date]] = {}

    @classmethod
    def of(cls, settings: Settings) -> Self:
        return cls(country=settings.holidays, special_days=settings.special_days)

    def is_off(self, day: date) -> bool:
        """The country's own weekend counts, and so do days that are worked to make up a holiday."""
        return not _holidays(self.country).is_working_day(day)

    def is_holiday(self, day: date) -> bool:
        return day in _holidays(self.country)

    def occasions(self, day: date) -> list[str]:
        return [name for name, days in self.special_days.items() if day in days]


@cache
def _holidays(code: str | None) -> HolidayBase:
    country, _, region = (code or "").partition("-")
    return country_holidays(country, region or None) if code else HolidayBase()
