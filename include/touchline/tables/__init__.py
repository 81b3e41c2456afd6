"""Every table of the lake, each declared once."""

from touchline.tables.records import RECORDS
from touchline.tables.results import RESULTS
from touchline.tables.sources import SOURCES

__all__ = ["RECORDS", "RESULTS", "SOURCES", "TABLES"]

TABLES = {
    table.name: table
    for table in (
        *RESULTS,
        *(source.table for source in SOURCES.values()),
        *RECORDS,
        *(source.delivered for source in SOURCES.values()),
    )
}
