"""The roles that a caller gives to columns, and resolving their names against a header."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, fields, replace
from typing import Any, Self

from logic_reward.data.logs.layout import Keys
from logic_reward.data.logs.names import as_list, find_column, fold_name

FILE_COLUMN = "file"
"""As an episode or group column that the header lacks, this holds each row's file name."""
STEP_NUMBER = "step number"
_WORD_BOUNDARY = r"(?:[\W_]+|(?<=[a-z])(?=[A-Z])|(?<=[^\W\d])(?=\d))"


@dataclass(frozen=True)
class ColumnRoles:
    """Column names by role. `fit_log` documents the attributes."""

    action: str | None
    episode: tuple[str, ...] = ()
    time: str | None = None
    group: str | None = None
    alternative: str | None = None
    sample_weight: str | None = None
    features: tuple[str, ...] | None = None
    outcomes: tuple[str, ...] = ()
    ignore: tuple[str, ...] = ()
    keep: tuple[str, ...] = ()
    categorical: tuple[str, ...] = ()
    available: tuple[str, ...] = ()
    alternative_names: tuple[str, ...] = ()
    """Their names in a wide table's header, or their preferred spellings in a long table."""
    known: tuple[str, ...] | None = None
    optional: tuple[str, ...] = ()
    """The names of the columns that the header may lack."""

    @classmethod
    def pop_from(
        cls, options: dict[str, Any], known: Iterable[str] | None, need_action: bool
    ) -> Self:
        """Remove the roles from `options`, where a name may be a number, or stand for a list."""
        given = {item: options.pop(item.name, None) for item in fields(cls)}
        values: dict[str, Any] = {
            item.name: tuple(as_list(value)) if "tuple" in str(item.type) else str(value)
            for item, value in given.items()
            if value is not None
        }
        roles = cls(**values)
        optional = (*roles.optional, *(() if need_action else [str(roles.action)]))
        return replace(roles, known=None if known is None else tuple(known), optional=optional)

    @property
    def has_alternatives(self) -> bool:
        return bool(self.alternative or self.alternative_names)

    @property
    def keys(self) -> Keys:
        names = (*self.episode, self.time, self.alternative, self.group, self.action)
        return Keys(*dict.fromkeys(name for name in names if name is not None))

    @property
    def exclusive_roles(self) -> dict[str, tuple[str | None, ...]]:
        """The columns of each role that makes them something other than a feature."""
        return {
            "the episode": self.episode,
            "the time": (self.time,),
            "the action": (self.action,),
            # Grouping by the episode, or by a part of it, is not a conflict.
            "the group": () if self.group in self.episode else (self.group,),
            "the alternative": (self.alternative,),
            "the sample weight": (self.sample_weight,),
            "ignored": self.ignore,
        }

    def resolve_names(self, header: Sequence[str]) -> Self:
        """Return the roles with the spellings in `header`. Raise if a column has two roles."""
        resolved = self._find_columns(header)
        roles: dict[str, str] = {}
        named = {"an outcome": resolved.outcomes, "the availability": resolved.available}
        for role, names in (resolved.exclusive_roles | named).items():
            for name in filter(None, names):
                if roles.setdefault(name, role) != role:
                    raise ValueError(f"Column {name!r} cannot be both {roles[name]} and {role}.")
        features = resolved.features or ()
        for role, columns, allowed in (
            ("a feature", features, ("the episode", "the group", "the time", "an outcome")),
            ("kept", tuple(set(resolved.keep) - set(features)), ()),
            ("categorical", tuple(set(resolved.categorical) - set(features)), ("an outcome",)),
        ):
            for name in sorted(columns):
                if name in roles and roles[name] not in allowed:
                    raise ValueError(f"Column {name!r} cannot be both {roles[name]} and {role}.")
        return resolved

    def select_columns(self, header: list[str]) -> list[str]:
        """Return the names in `header` that must be read."""
        # One of several files may lack a column that is ignored in another.
        roles = replace(self, optional=(*self.optional, *self.ignore)).resolve_names(header)
        if roles.features is None and roles.known is None:
            return header
        required = {*roles.list_features(header), *roles.categorical}
        required.update(name for names in roles.exclusive_roles.values() for name in names if name)
        return [name for name in header if name in required]

    def list_features(self, header: Sequence[str]) -> list[str]:
        """Return the columns of `header` to read as features. The roles must be resolved."""
        if self.known is not None:
            return list(self.known)
        if self.features is None:
            others = {name for names in self.exclusive_roles.values() for name in names}
            return [name for name in header if name not in others]
        names = {*self.features, *self.outcomes, *self.available, *self.keep} - {self.time}
        return [name for name in header if name in names]

    def _find_columns(self, header: Sequence[str]) -> Self:
        folded_header = set(map(fold_name, header))

        def find_one(name: str | None, virtual: str | None = None) -> str | None:
            if name is None or fold_name(name) in folded_header:
                return name if name is None else find_column(name, header)
            if fold_name(name) == virtual:
                return virtual
            return None if name in self.optional else find_column(name, header)

        def find_all(names: Sequence[str], virtual: str | None = None) -> tuple[str, ...]:
            found: list[str | None] = []
            for name in names:
                columns = (
                    [] if fold_name(name) in folded_header else self._expand_attribute(name, header)
                )
                found += columns or [find_one(name, virtual)]
            return tuple(dict.fromkeys(filter(None, found)))

        return replace(
            self,
            episode=find_all(self.episode, FILE_COLUMN),
            time=find_one(self.time),
            action=find_one(self.action),
            group=find_one(self.group, FILE_COLUMN),
            alternative=find_one(self.alternative),
            sample_weight=find_one(self.sample_weight),
            features=None if self.features is None else find_all(self.features, STEP_NUMBER),
            outcomes=find_all(self.outcomes),
            ignore=find_all(self.ignore),
            keep=find_all(self.keep),
            categorical=find_all(self.categorical),
            available=find_all(self.available),
            known=None if self.known is None else find_all(self.known),
        )

    def _expand_attribute(self, attribute: str, header: Sequence[str]) -> list[str | None]:
        """Return the columns of a wide table that hold `attribute`, one for each alternative."""
        names = () if self.alternative else self.alternative_names
        parts = {name: split_attribute(name, names) for name in header}
        return [
            name
            for name, part in parts.items()
            if part and fold_name(part[1]) == fold_name(attribute)
        ]


def split_attribute(column: str, alternative_names: Sequence[str]) -> tuple[str, str] | None:
    """Split a column such as `CAR_TT`, `price.car` or `price2` into (alternative, attribute)."""
    for name in sorted(alternative_names, key=len, reverse=True):
        words = r"[\W_]*".join(map(re.escape, re.split(r"[\W_]+", name)))
        pattern = rf"(?:(.+?){_WORD_BOUNDARY})??(?i:{words})(?:{_WORD_BOUNDARY}(.+))?"
        if (match := re.fullmatch(pattern, column)) and any(match.groups()):
            return name, "_".join(filter(None, match.groups()))
    return None
