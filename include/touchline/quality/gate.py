"""Great Expectations' verdict on a frame."""

import sys
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import pandas as pd
from tqdm import tqdm

from touchline.errors import InputError
from touchline.quality.checks import Check


@contextmanager
def _as_if_absent(*modules: str) -> Iterator[None]:
    hidden = {*modules} - sys.modules.keys()
    sys.modules.update(dict.fromkeys(hidden, None))  # type: ignore[arg-type]
    try:
        yield
    finally:
        for name in hidden:
            del sys.modules[name]


# It would import Spark Connect, which is slow, and in a notebook ends the process.
with _as_if_absent("pyspark", "pyspark.sql.connect"):
    import great_expectations as gx
    from great_expectations.data_context.types.base import (
        DataContextConfig,
        InMemoryStoreBackendDefaults,
        ProgressBarsConfig,
    )
    from great_expectations.expectations.expectation_configuration import ExpectationConfiguration

# Even hidden progress bars make a semaphore, which every task's log would report as leaked.
tqdm.set_lock(threading.RLock())


@dataclass(frozen=True)
class Failure:
    check: Check
    rows: pd.DataFrame | None  # None if the expectation is on the frame as a whole
    detail: str = ""


class Gate:
    def __init__(self) -> None:
        # Parallel tasks corrupt a context kept in files, and analytics would call home.
        config = DataContextConfig(
            store_backend_defaults=InMemoryStoreBackendDefaults(init_temp_docs_sites=False),
            analytics_enabled=False,
            progress_bars=ProgressBarsConfig(globally=False),
        )
        context = gx.get_context(project_config=config, mode="ephemeral")
        asset = context.data_sources.add_pandas("touchline").add_dataframe_asset("frame")
        self._batches = asset.add_batch_definition_whole_dataframe("whole")

    def failures(self, frame: pd.DataFrame, checks: Sequence[Check]) -> list[Failure]:
        frame = frame.reset_index(drop=True)
        # Asking which rows fail takes several times as long as asking whether any does.
        suspects = [check for check, _ in self._failed(frame, checks, "BOOLEAN_ONLY")]
        failed = self._failed(frame, suspects, "COMPLETE") if suspects else []
        return [_failure(check, result, frame) for check, result in failed]

    def _failed(
        self, frame: pd.DataFrame, checks: Sequence[Check], detail: str
    ) -> list[tuple[Check, Any]]:
        suite = gx.ExpectationSuite("checks", [_expectation(*pair) for pair in enumerate(checks)])
        batch = self._batches.get_batch({"dataframe": frame})
        return [
            (checks[result.expectation_config.meta["position"]], result)
            for result in batch.validate(suite, result_format=detail).results
            if not result.success
        ]


def _expectation(position: int, check: Check) -> Any:
    try:
        return ExpectationConfiguration(
            type=check.type, kwargs=check.arguments, meta={"position": position}
        ).to_domain_obj()
    except (gx.exceptions.GreatExpectationsError, ValueError) as error:
        cause = " ".join(str(error.__cause__ or error).split())
        raise InputError(f"Cannot use the expectation {check.name!r}: {cause}") from None


def _failure(check: Check, result: Any, frame: pd.DataFrame) -> Failure:
    if indexes := result.result.get("unexpected_index_list"):
        return Failure(check, frame.loc[indexes])
    if "observed_value" in result.result:
        return Failure(check, None, f"found {result.result['observed_value']}")
    # An error inside an expectation is reported as a plain failure, under one of two shapes.
    info = result.exception_info or {}
    errors = [info] if "exception_message" in info else info.values()
    return Failure(check, None, "; ".join({str(error["exception_message"]) for error in errors}))
