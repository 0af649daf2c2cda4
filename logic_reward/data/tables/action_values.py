"""Convert between a model's action labels and the values of the user's action column."""

from __future__ import annotations

import math
import re
from collections.abc import Sequence
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from logic_reward.data.logs import Log, LogSource
from logic_reward.data.logs.actions import CHOSEN, NOT_CHOSEN
from logic_reward.data.logs.sources import is_parquet_source, list_sources
from logic_reward.data.tables.layout import ActionValue

_PLAIN_NUMBER = re.compile(r"-?(0|[1-9][0-9]*)(\.[0-9]+)?")
_BOOLEANS = {"true": True, "false": False}


def list_labels(values: Any) -> list[str]:
    """Return one value or several as text, with "" for a missing value."""
    return [
        "" if pd.isna(value) else str(value) for value in np.atleast_1d(np.array(values, object))
    ]


def encode_action_values(log: Log, source: LogSource) -> list[ActionValue] | None:
    """Return the value of each action of `log`, or None where JSON cannot represent it.

    A long table has the values for not chosen and chosen, unless it names the chosen alternative.
    """
    if not log.action_values:
        return None
    labels = [NOT_CHOSEN, CHOSEN] if log.roles.alternative else log.action.categories
    values = [log.action_values.get(label, label) for label in labels]
    is_typed = all(
        not isinstance(part, str | PathLike) or is_parquet_source(Path(part))
        for part in list_sources(source)
    )
    return [_to_json_scalar(value) for value in (values if is_typed else _infer_type(values))]


def decode_action_values(
    labels: Sequence[str], stored: Sequence[ActionValue] | None, log: Log
) -> pd.Series:
    """Return the value of each label. One that could not be stored is taken from `log`."""
    if stored is None:
        return pd.Series(labels)
    pairs = zip(labels, stored, strict=True)
    return pd.Series(
        [log.action_values.get(label, label) if value is None else value for label, value in pairs]
    )


def _infer_type(values: list[object]) -> list[object]:
    """Parse an untyped file's actions if all of them are plain numbers, or all are booleans."""
    texts = [str(value).strip().lower() for value in values]
    if all(map(_PLAIN_NUMBER.fullmatch, texts)):
        return [float(text) if "." in text else int(text) for text in texts]
    return [_BOOLEANS[text] for text in texts] if _BOOLEANS.keys() >= set(texts) else values


def _to_json_scalar(value: object) -> ActionValue:
    if isinstance(value, float):
        return value if math.isfinite(value) else None
    return value if isinstance(value, str | int) else None
