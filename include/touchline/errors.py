"""Errors whose message is written for the user, and is shown without a traceback."""

from collections.abc import Iterable
from difflib import get_close_matches


class TouchlineError(Exception):
    """Something that trying again will not mend."""

    exit_status = 1


class RunError(TouchlineError):
    """A check or a run failed."""


class BlockedError(RunError):
    """Checks kept results from being published. The lake already has the record."""


class InputError(TouchlineError, ValueError):
    """The command, the settings or the input is wrong."""

    exit_status = 2


class MissingColumnsError(InputError):
    """The file may be sound, but it is not of the kind that was asked for."""


def unknown(kind: str, name: str, known: Iterable[str]) -> InputError:
    """The error for a name that is not among `known`."""
    known = list(known)
    hint = "".join(f" Did you mean {close!r}?" for close in get_close_matches(name, known, 1))
    return InputError(f"Unknown {kind} {name!r}.{hint} Choose from: {', '.join(known)}.")
