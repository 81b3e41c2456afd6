"""Runs one Airflow command for `touchline up`, and never outlives it."""

import os
import signal
import threading
from importlib import import_module


def _end_with_parent() -> None:
    # The parent holds the other end of standard input, which closes however the parent dies.
    os.read(0, 1)
    os.killpg(0, signal.SIGKILL)


if __name__ == "__main__":
    threading.Thread(target=_end_with_parent, daemon=True).start()
    import_module("airflow.__main__").main()
