"""What a lake says of itself."""

import json
from datetime import date
from typing import Self

from pydantic import BaseModel

from touchline.errors import InputError
from touchline.storage import Place, replacing

FORMAT = 2
FILE = "_lake.json"


class Marker(BaseModel):
    format: int = 1  # until an ingest has brought it up to date
    kept_from: date | None = None  # the logs of earlier days have expired

    @classmethod
    def read(cls, root: Place) -> Self:
        """Refuses a newer format. A lake with no marker has the first."""
        try:
            stated = json.loads((root / FILE).read_bytes())
        except FileNotFoundError:
            return cls()
        except ValueError:
            raise InputError(f"{root / FILE} is damaged. Restore it from a backup.") from None
        if stated["format"] > FORMAT:
            raise InputError(
                f"The lake {root} has format {stated['format']}, and this Touchline knows "
                f"only up to {FORMAT}. Upgrade Touchline; the lake is as it was."
            )
        return cls.model_validate(stated)

    def save(self, root: Place) -> None:
        with replacing(root / FILE) as unfinished:
            unfinished.write_text(self.model_dump_json())
