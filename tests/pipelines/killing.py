"""Runs commands in forks of one warm process, each killed just before its nth lasting write.

Reads a JSON line of n and the command's words, and answers with the fork's exit code.
"""

import json
import os
import signal
import sys
from importlib import import_module
from itertools import count
from pathlib import Path

from deltalake import DeltaTable

from touchline.cli import main
from touchline.lake import store


def dying_at(last):
    writes = count(1)

    def fatal(write):
        def counted(*arguments, **options):
            if next(writes) == last:
                os.kill(os.getpid(), signal.SIGKILL)
            return write(*arguments, **options)

        return counted

    store.write_deltalake = fatal(store.write_deltalake)
    for owner, name in ((Path, "replace"), (DeltaTable, "delete"), (DeltaTable, "vacuum")):
        setattr(owner, name, fatal(getattr(owner, name)))


if __name__ == "__main__":
    for module in ("quality.gate", "pipelines.weekly", "pipelines.hourly", "pipelines.forget"):
        import_module(f"touchline.{module}")
    for line in sys.stdin:
        last, words = json.loads(line)
        if not (child := os.fork()):
            dying_at(last)
            sys.stdout = sys.stderr
            try:
                main(words)
            except SystemExit as stop:
                os._exit(stop.code)
        print(os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]), flush=True)
