"""How every job keeps a record of what stopped it."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress

from touchline.lake import Lake
from touchline.workspace import Workspace


@contextmanager
def on_failure(
    workspace: Workspace, record: Callable[[Lake, str], None], unless: type[Exception]
) -> Iterator[None]:
    """Hand the lake and an error's message to `record`, and let the error go on."""
    try:
        yield
    except unless:
        raise
    except Exception as error:
        with suppress(Exception):  # the lake itself may be what failed
            record(Lake(workspace), str(error))
        raise
