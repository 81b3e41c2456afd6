"""The channel rules: one spelling for each name, then rename, group and exclude."""

from collections.abc import Iterable
from fnmatch import fnmatchcase

from touchline.labels import fold
from touchline.settings import Channels


class ChannelNames:
    def __init__(self, rules: Channels, spellings: Iterable[str] = ()) -> None:
        """Of names that differ only in case, the first one met is the one shown."""
        self.rules = rules
        self._renamed = {fold(old): new for old, new in rules.rename.items()}
        self._shown: dict[str, str] = {}
        for name in (*rules.groups, *rules.rename.values(), *spellings):
            self._shown.setdefault(fold(name), name)

    def resolve(self, logged: str) -> str | None:
        """The name in results, or None for an excluded channel."""
        renamed = self._renamed.get(fold(logged), logged)
        groups = (g for g, members in self.rules.groups.items() if matches(renamed, members))
        grouped = next(groups, renamed)
        if any(matches(name, self.rules.exclude) for name in (logged, renamed, grouped)):
            return None
        return self._shown.setdefault(fold(grouped), grouped)


def matches(name: str, patterns: Iterable[str]) -> bool:
    """Whatever the case. Only `*` is special: brackets are common in names."""
    literal = str.maketrans({"[": "[[]", "?": "[?]"})
    return any(fnmatchcase(fold(name), fold(p).translate(literal)) for p in patterns)
