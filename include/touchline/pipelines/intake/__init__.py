"""From the inbox into the lake. Every job begins here."""

from touchline.pipelines.intake.manifest import FileRecord, Manifest
from touchline.pipelines.intake.run import ingest, survey

__all__ = ["FileRecord", "Manifest", "ingest", "survey"]
