"""S3's clients. Paths, locks and Delta all take their credentials from one AWS session."""

import os
import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from datetime import datetime
from functools import cache
from importlib.util import find_spec
from itertools import islice
from typing import TYPE_CHECKING, Any

from touchline.errors import InputError

if TYPE_CHECKING:
    from upath import UPath

SCHEME = "s3://"
KEYS = ("aws_access_key_id", "aws_secret_access_key", "aws_session_token")
# What may stand in place of the usual AWS chain.
ACCESS = (*KEYS, "region_name", "endpoint_url")
USUAL_ENDPOINT = re.compile(r"https://s3(\.[\w-]+)?\.amazonaws\.com")
DELETED_AT_ONCE = 1000


def folder(address: str, access: Mapping[str, str]) -> UPath:
    if not find_spec("s3fs"):
        raise InputError(f"{address} needs Touchline's extra `s3`: pip install '.[s3]'.")
    from upath import UPath

    # Other machines write too, so no listing may be remembered.
    path = UPath(address.rstrip("/") + "/", client_kwargs=dict(access), use_listings_cache=False)
    _check(address, *_identity(path))
    return path


def client(path: UPath) -> Any:
    return _connect(*_identity(path))[1]


def named(path: UPath) -> dict[str, str]:
    bucket, _, key = path.path.partition("/")
    return {"Bucket": bucket, "Key": key}


def listing(top: UPath) -> dict[str, tuple[int, datetime]]:
    """Each object's size and time, by its path from the folder."""
    bucket, _, prefix = (top.path.rstrip("/") + "/").partition("/")
    with explained(top):
        pages = client(top).get_paginator("list_objects_v2").paginate(Bucket=bucket, Prefix=prefix)
        return {
            entry["Key"].removeprefix(prefix): (
                entry["Size"],
                entry["LastModified"].replace(microsecond=0),  # as a single object's is given
            )
            for page in pages
            for entry in page.get("Contents", ())
            if not entry["Key"].endswith("/")
        }


def remove(top: UPath) -> None:
    keys = ({"Key": named(top / name)["Key"]} for name in listing(top))
    while some := list(islice(keys, DELETED_AT_ONCE)):
        with explained(top):
            answer = client(top).delete_objects(
                Bucket=named(top)["Bucket"], Delete={"Objects": some}
            )
        for refusal in answer.get("Errors", ()):
            raise OSError(f"Cannot delete {refusal['Key']}: {refusal['Message']}")


def delta_options(path: UPath) -> dict[str, str]:
    session, connected = _connect(*_identity(path))
    keys = session.get_credentials().get_frozen_credentials()
    options = dict(zip(KEYS, (keys.access_key, keys.secret_key, keys.token), strict=True))
    options["aws_region"] = connected.meta.region_name.replace("aws-global", "us-east-1")
    if not USUAL_ENDPOINT.fullmatch(endpoint := connected.meta.endpoint_url):
        options |= {"aws_endpoint_url": endpoint, "aws_allow_http": "true"}
    return {name: value for name, value in options.items() if value}


@contextmanager
def explained(path: object) -> Iterator[None]:
    """A server's refusal as an OSError, which is worth another try."""
    from botocore.exceptions import BotoCoreError, ClientError

    try:
        yield
    except (BotoCoreError, ClientError) as error:
        raise OSError(f"Cannot use {path}: {error}") from None


def _identity(path: UPath) -> tuple[int, tuple[tuple[str, str], ...]]:
    """A forked task must not share its parent's connections."""
    return os.getpid(), tuple(sorted(path.storage_options["client_kwargs"].items()))


@cache
def _connect(process: int, access: tuple[tuple[str, str], ...]) -> tuple[Any, Any]:
    from botocore.session import get_session

    session, given = get_session(), dict(access)
    if KEYS[0] in given:
        session.set_credentials(*(given.pop(key, None) for key in KEYS))
    return session, session.create_client("s3", **given)


@cache
def _check(address: str, *identity: Any) -> None:
    """Else a mistyped bucket would pass for an empty one."""
    bucket, _, prefix = address.removeprefix(SCHEME).partition("/")
    with explained(address):
        prefix = prefix and prefix.rstrip("/") + "/"
        _connect(*identity)[1].list_objects_v2(Bucket=bucket, Prefix=prefix, MaxKeys=1)
