"""What every part of the settings shares."""

import hashlib
import json
from typing import Annotated, Any, Self
from zoneinfo import ZoneInfo

from pydantic import AfterValidator, BaseModel, ConfigDict, Field, ValidationError

from touchline.errors import InputError


def _zone(name: str) -> str:
    try:
        return ZoneInfo(name).key
    except KeyError, ValueError, OSError:
        raise ValueError(f"{name!r} is not a time zone such as 'Europe/Berlin'") from None


Zone = Annotated[str, AfterValidator(_zone)]
Share = Annotated[float, Field(ge=0, le=1)]
Days = Annotated[float, Field(gt=0, le=3650)]


class Section(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False, defer_build=True)

    @classmethod
    def parse(cls, given: dict[str, Any], origin: str) -> Self:
        try:
            return cls.model_validate(given)
        except ValidationError as error:
            faults = [
                f"  {'.'.join(map(str, fault['loc']))}: "
                + (
                    "unknown setting"
                    if fault["type"] == "extra_forbidden"
                    else fault["msg"].removeprefix("Value error, ")
                )
                for fault in error.errors()
            ]
            raise InputError("\n".join([f"Cannot use {origin}:", *faults])) from None

    def digest(self, **selection: Any) -> str:
        """Stays the same when a release adds a setting, since defaults are left out."""
        dumped = self.model_dump(mode="json", exclude_defaults=True, **selection)
        chosen = {key: value for key, value in dumped.items() if value != {}}
        return hashlib.sha256(json.dumps(chosen, sort_keys=True).encode()).hexdigest()[:16]
