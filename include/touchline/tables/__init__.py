"""Every table of the lake, each declared once."""

from touchline.tables.campaigns import HOURLY_RESULTS
from touchline.tables.records import RECORDS
from touchline.tables.results import RESULTS
from touchline.tables.sources import SOURCES
from touchline.tables.weekly import WEEKLY_RESULTS

__all__ = ["HOURLY_RESULTS", "RECORDS", "RESULTS", "SOURCES", "TABLES", "WEEKLY_RESULTS"]

TABLES = {
    table.name: table
    for table in (
        *RESULTS,
        *HOURLY_RESULTS,
        *WEEKLY_RESULTS,
        *(source.table for source in SOURCES.values()),
        *RECORDS,
        *(source.delivered for source in SOURCES.values()),
    )
}
