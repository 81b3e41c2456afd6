"""A workspace as one Airflow has it, beside any others."""

import os
import re
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any, Self

from airflow.sdk import Asset, Connection
from airflow.sdk.log import mask_secret

from touchline.errors import InputError
from touchline.settings import Settings
from touchline.storage import s3
from touchline.workspace import Workspace

GROUP = "touchline"
# This table's asset tells the API server, which reads no DAG file, of the workspace.
HERALD = "channel_credit"


@dataclass(frozen=True)
class Deployment:
    workspace: Workspace
    name: str = ""  # it comes before the names of DAGs and assets

    @classmethod
    def open(cls, folder: str | os.PathLike[str] | None = None, name: str = "") -> Self:
        """Of the workspace in `folder`, by default TOUCHLINE_WORKSPACE."""
        if not re.fullmatch(r"[\w-]{0,60}", name, re.ASCII):
            raise InputError(f"{name!r} cannot name DAGs. Give a name of letters, digits, - and _.")
        return cls(_connected(Workspace.open(Path(folder) if folder else None)), name)

    @classmethod
    def announced(cls, extra: dict[str, Any]) -> Self:
        settings = Settings.parse(extra["settings"], "the DAG's settings")
        return cls(_connected(Workspace(Path(extra["root"]), settings)), extra["name"])

    def dag_id(self, job: str) -> str:
        return ".".join(filter(None, [self.name, job]))

    def asset(self, table: str) -> Asset:
        root, settings = self.workspace.root, self.workspace.settings
        on_s3 = settings.lake.startswith(s3.SCHEME)  # parsing a DAG must not call it
        lake = (
            settings.lake.rstrip("/")
            if on_s3
            else (root / Path(settings.lake).expanduser()).as_uri()
        )
        shown = settings.without_secrets().model_dump(mode="json", exclude_defaults=True)
        extra: dict[str, Any] = {"name": self.name, "root": str(root), "settings": shown}
        return Asset(
            f"{GROUP}.{self.dag_id(table)}",
            uri=f"{lake}/{table}",
            group=GROUP,
            extra=extra if table == HERALD else {},
        )


def _connected(workspace: Workspace) -> Workspace:
    name = workspace.settings.aws_connection
    return replace(workspace, access=partial(_access, name)) if name else workspace


def _access(name: str) -> dict[str, str]:
    """From a connection laid out as Airflow's Amazon provider has it."""
    connection = Connection.get(name)
    given = connection.extra_dejson
    if unusable := sorted({"role_arn", "profile_name"} & {key for key in given if given[key]}):
        raise InputError(
            f"The connection {name} has a {unusable[0]}, which Touchline does not follow. Give it "
            "keys, or leave aws_connection out and put that in the workers' AWS configuration."
        )
    if connection.login:
        given = given | dict(zip(s3.KEYS, (connection.login, connection.password), strict=False))
    access = {key: str(given[key]) for key in s3.ACCESS if given.get(key)}
    for key in access.keys() & s3.KEYS:
        mask_secret(access[key])
    return access
