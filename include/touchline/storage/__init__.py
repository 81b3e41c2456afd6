"""Files and locks that are the same on a local disk and on S3."""

from touchline.storage.files import (
    Place,
    Stat,
    fetched,
    files_under,
    locate,
    remove,
    replacing,
    touch,
)
from touchline.storage.locks import Lock, lock
from touchline.storage.passing import passing_folder

__all__ = [
    "Lock",
    "Place",
    "Stat",
    "fetched",
    "files_under",
    "locate",
    "lock",
    "passing_folder",
    "remove",
    "replacing",
    "touch",
]
