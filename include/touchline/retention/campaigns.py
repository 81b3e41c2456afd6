"""What a campaign declares about itself."""

import re
from datetime import date
from typing import Any, Self

from touchline.errors import InputError
from touchline.labels import fold
from touchline.saved import Saved

# A bucket's name and its share. A comma is a decimal mark only if it cannot be parting buckets.
SHARES = [
    re.compile(rf"""["']?([^=:,;|{{}}"']+?)["']?\s*[=:]\s*["']?(\d+(?:{mark}\d+)?|\.\d+)\s*%?""")
    for mark in ("[.]", "[.,]")
]


class Campaign(Saved):
    name: str
    kind: str = ""
    control: str = "control"
    shares: dict[str, float] = {}
    start: date = date.min
    end: date = date.max

    @classmethod
    def declared(cls, name: str, rows: list[dict[str, Any]]) -> Self:
        """From the campaign's rows in `campaigns`, if it has any."""
        fields = ("kind", "control_bucket", "shares", "start", "end")
        given: dict[str, Any] = {}
        for field in fields:
            values = {row[field] for row in rows} - {None}
            if len(values) > 1:
                shown = " and ".join(sorted(map(str, values)))
                raise InputError(f"its rows in `campaigns` give {field} as {shown}. Keep one.")
            given[field] = min(values, default=None)
        return cls(
            name=name,
            kind=fold(given["kind"] or ""),
            control=given["control_bucket"] or "control",
            shares=_shares(given["shares"]) if given["shares"] else {},
            start=given["start"] or date.min,
            end=given["end"] or date.max,
        )

    def tests_on(self, day: date) -> bool:
        return self.start <= day <= self.end

    def spelled(self, bucket: str) -> str:
        return next((name for name in self.shares if fold(name) == fold(bucket)), bucket)


def _shares(text: str) -> dict[str, float]:
    readings = (form.findall(text) for form in SHARES if not re.search(r"\w", form.sub("", text)))
    pairs = [(name.strip(), float(share.replace(",", "."))) for name, share in next(readings, [])]
    total = sum(share for _, share in pairs)
    if not total or len({fold(name) for name, _ in pairs}) < len(pairs):
        raise InputError(
            f"its shares {text!r} must name each bucket once, as in 'control=50, coupon=50'."
        )
    return {name: share / total for name, share in pairs if share}
