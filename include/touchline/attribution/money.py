"""Bringing values and costs into one currency."""

from touchline import sql
from touchline.errors import InputError
from touchline.settings import Settings


def exchange_rate(db: sql.Connection, relations: list[str], settings: Settings) -> str:
    """SQL for the factor that takes a row's amount into the reporting currency."""
    every = " UNION ".join(f"SELECT DISTINCT currency FROM {rows}" for rows in relations)
    seen = {currency for (currency,) in db.execute(every).fetchall() if currency}
    if not settings.currency and not settings.rates and len(seen) <= 1:
        return "1"
    rates = settings.rates | ({settings.currency: 1.0} if settings.currency else {})
    if missing := sorted(seen - rates.keys()):
        home = settings.currency or missing.pop(0)
        example = ", ".join(f"{currency} = ..." for currency in missing or sorted(rates))
        raise InputError(
            f"Amounts are in {' and '.join(sorted(seen))}, and cannot be added up without rates. "
            f'In touchline.toml, set currency = "{home}" and rates = {{ {example} }}.'
        )
    cases = " ".join(f"WHEN {sql.text(code)} THEN {rate!r}::DOUBLE" for code, rate in rates.items())
    return f"CASE currency {cases} ELSE 1 END"
