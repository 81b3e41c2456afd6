import pytest

from touchline import sql
from touchline.ingest import reader
from touchline.settings import Layout
from touchline.tables import SOURCES


@pytest.fixture
def read(tmp_path):
    def read(content, name="log[1].csv", source="touchpoints", pick=None, **layout):
        path = tmp_path / name
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        with sql.connect() as db:
            reading = reader.read(db, path, SOURCES[source], Layout(**layout))
            columns = pick or "user_id::VARCHAR, timestamp, channel, value"
            rows = db.execute(f"SELECT {columns} FROM {reading.rows} ORDER BY _line").fetchall()
            return rows, [(bad["line"], bad["reason"]) for bad in reading.bad.to_pylist()]

    return read
