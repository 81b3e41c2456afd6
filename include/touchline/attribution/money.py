"""Bringing values and costs into one currency."""

from touchline import sql
from touchline.errors import InputError
from touchline.settings import Settings

SIGNS = {
    "$": ["USD", "CAD", "AUD", "NZD", "SGD", "HKD", "MXN"],
    "US$": ["USD"],
    "€": ["EUR"],
    "£": ["GBP"],
    "¥": ["JPY", "CNY"],
    "元": ["CNY"],
    "₹": ["INR"],
}


def exchange_rate(db: sql.Connection, relations: list[str], settings: Settings) -> str:
    """SQL for the factor that takes a row's amount into the reporting currency."""
    every = " UNION ".join(f"SELECT DISTINCT currency FROM {rows}" for rows in relations)
    written = {currency for (currency,) in db.execute(every).fetchall() if currency}
    rates = settings.rates | ({settings.currency: 1.0} if settings.currency else {})
    codes = {text: _code(text, written | rates.keys(), settings) for text in written}
    if not rates and len({*codes.values()}) <= 1:
        return "1"
    if missing := sorted({*codes.values()} - rates.keys()):
        home = settings.currency or missing.pop(0)
        example = ", ".join(f'"{currency}" = ...' for currency in missing or sorted(rates))
        raise InputError(
            f"Amounts are in {' and '.join(sorted(written))}, and cannot be added up without "
            f'rates. In touchline.toml, set currency = "{home}" and rates = {{ {example} }}.'
        )
    cases = [f"WHEN {sql.text(text)} THEN {rates[code]!r}::DOUBLE" for text, code in codes.items()]
    return f"CASE currency {' '.join(cases)} ELSE 1 END" if cases else "1"


def _code(text: str, in_use: set[str], settings: Settings) -> str:
    """A sign means the one currency in use that has it, or else the reporting one."""
    fitting = [code for code in SIGNS.get(text, ()) if code in in_use]
    if text in settings.rates or not fitting:
        return text
    if len(fitting) == 1:
        return fitting[0]
    return settings.currency if settings.currency in fitting else text
