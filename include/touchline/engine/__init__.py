"""Where the steps that grow with the logs run. An engine only hands a step its shards."""

from touchline.engine.local import Engine
from touchline.engine.spark import Spark
from touchline.workspace import Workspace

__all__ = ["Engine", "engine_of"]


def engine_of(workspace: Workspace) -> Engine:
    settings = workspace.settings
    return Spark(workspace) if settings.engine == "spark" else Engine(settings.rows_at_once)
