"""The Spark engine. Executors read and write the lake themselves, so it needs no jars."""

import logging
import os
import sys
import uuid
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from functools import partial
from importlib.util import find_spec
from itertools import islice
from logging.handlers import QueueHandler
from queue import SimpleQueue
from typing import Any

import psutil

from touchline.engine.local import Engine
from touchline.errors import InputError, TouchlineError
from touchline.lake import Lake, Staging
from touchline.storage import Place
from touchline.workspace import Workspace

SHARDS_A_JOB = 64  # whose results the driver holds together
TRIES = 4


class Spark(Engine):
    def __init__(self, workspace: Workspace) -> None:
        super().__init__(workspace.settings.rows_at_once)
        if not find_spec("pyspark"):
            raise InputError("The engine spark needs Touchline's extra: pip install '.[spark]'.")
        self._workspace = workspace

    def each[Shard, Result](
        self, work: Callable[[Shard], Result], shards: Iterable[Shard]
    ) -> Iterator[Result]:
        shared, rest = None, iter(shards)
        while some := list(islice(rest, SHARDS_A_JOB)):  # with none, Spark is not even started
            context = self._context()
            shared = shared or context.broadcast(work)
            job = context.parallelize(some, len(some)).map(partial(_on_executor, shared))
            for result, remarks in job.collect():
                for remark in remarks:
                    logging.getLogger(remark.name).handle(remark)
                if isinstance(result, TouchlineError):
                    raise result
                yield result
        if shared:
            shared.destroy()

    def each_small[Shard, Result](
        self, work: Callable[[Shard], Result], shards: Iterable[Shard], rows: int = 0
    ) -> Iterator[Result]:
        return self.each(work, shards)

    @contextmanager
    def scratch(self) -> Iterator[Place]:
        staging = Staging(Lake(self._workspace), uuid.uuid4().hex)
        try:
            yield staging.folder
        finally:
            staging.discard()

    def _context(self) -> Any:
        from py4j.protocol import Py4JError
        from pyspark import SparkConf, SparkContext
        from pyspark.errors import PySparkException

        settings = self._workspace.settings
        room = int(psutil.virtual_memory().total / 2**30 / settings.memory_gb) - 1
        master = settings.spark.master or f"local[{max(min(os.cpu_count() or 1, room), 1)},{TRIES}]"
        conf: dict[str, object] = {
            "spark.app.name": "touchline",
            "spark.master": master,
            "spark.ui.enabled": "false",  # it would listen on every interface, with no login
            "spark.ui.showConsoleProgress": "false",
            "spark.log.level": "ERROR",
            "spark.driver.maxResultSize": 0,
            "spark.driver.memory": f"{round(settings.memory_gb * 512)}m",
        }
        if master.startswith("local"):
            conf |= dict.fromkeys(["spark.driver.host", "spark.driver.bindAddress"], "127.0.0.1")
        conf |= settings.spark.conf
        python = conf.get("spark.pyspark.python") or os.environ.get("PYSPARK_PYTHON")
        os.environ["PYSPARK_PYTHON"] = str(python or sys.executable)
        try:
            return SparkContext.getOrCreate(SparkConf().setAll(list(conf.items())))
        except (PySparkException, Py4JError) as error:
            cause = " ".join(str(error).splitlines()[:2])
            advice = "Is Java 17 or later installed, and is [spark] right?"
            raise OSError(f"Spark did not start on {master}. {advice} {cause}") from None


def _on_executor(work: Any, shard: object) -> tuple[object, list[logging.LogRecord]]:
    """The result or the error, and what was logged: the user sees only the driver."""
    logger, remarks = logging.getLogger("touchline"), SimpleQueue[logging.LogRecord]()
    logger.handlers, logger.propagate = [QueueHandler(remarks)], False
    try:
        result = work.value(shard)
    except TouchlineError as error:
        result = error
    return result, [remarks.get() for _ in range(remarks.qsize())]
