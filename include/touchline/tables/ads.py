"""The click model's sources, and the tables that record how its versions did."""

from dataclasses import replace

from touchline.tables.schema import Column, Kind
from touchline.tables.source import Source

TOKEN_FILES = {
    "queryid_tokensid": "query_id",
    "purchasedkeywordid_tokensid": "keyword_id",
    "titleid_tokensid": "title_id",
    "descriptionid_tokensid": "description_id",
}

AD_LOGS = Source(
    "ad_logs",
    "One row for each ad that was shown, or for each setting in which it was shown several times.",
    (
        Column("click", Kind.NUMBER, "How many of the impressions were clicked.", low=0),
        Column("impression", Kind.NUMBER, "Null counts as 1.", low=0).optional(),
        Column("timestamp", Kind.INSTANT, "With none, `utc_date` is 1970-01-01.").optional(),
    ),
    time="timestamp",
    never_blank=("impression", "timestamp"),
    further=Column("COLUMN", Kind.TEXT, "Empty if blank; null if its file lacks it.").optional(),
)
# Only `ctr predict` reads this. Whatever it has for clicks is passed over.
CANDIDATES = replace(
    AD_LOGS,
    fields=tuple(
        replace(field, kind=Kind.TEXT, required=False) if field.kind == Kind.NUMBER else field
        for field in AD_LOGS.fields
    ),
    never_blank=(),
)

AD_TOKENS = Source(
    "ad_tokens",
    "One row for each id in `ad_logs` that stands for a text.",
    (
        Column("field", Kind.TEXT, "The id's column, such as `query_id`."),
        Column("id", Kind.ID, "The id."),
        Column("tokens", Kind.TEXT, "Its words, or their ids joined by a bar.").optional(),
    ),
    newest_by=("field", "id"),
)

AD_PROFILES = Source(
    "ad_profiles",
    "One row for each user in `ad_logs` whose profile is known.",
    (
        Column("user_id", Kind.ID, "As in `ad_logs`."),
        Column("gender", Kind.TEXT, "Any code.").optional(),
        Column("age", Kind.TEXT, "An age, or a band.").optional(),
    ),
    newest_by=("user_id",),
)

AD_SOURCES = (AD_LOGS, AD_TOKENS, AD_PROFILES)
