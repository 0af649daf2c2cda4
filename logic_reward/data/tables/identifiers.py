"""Detect table columns whose values can identify a person or a record."""

import re

import numpy as np
import pandas as pd

from logic_reward.data.logs import Log
from logic_reward.data.logs.names import split_words
from logic_reward.data.tables.constancy import is_episode_constant, is_final
from logic_reward.data.tables.predicates import find_common_categories

_ID_NAME = re.compile(r"(^|[\W_])(?i:id|mrn|uuid)$|[a-z](Id|ID)$")
_JOINED_ID_NAME = re.compile(r"[a-z\d](id|mrn)$|identifier$|^(id|mrn) ")
_WORD_ENDING_IN_ID = re.compile(
    r"(acid|fluid|liquid|lipid|solid|valid|covid|grid|hybrid|humid|rapid|morbid|paid|medicaid"
    r"|carotid|pyramid|semid|(opi|r|ll|ph|el|yl|gm|n|v)oid|\b(aid|bid|mid|kid|raid))$"
)
_NAME_FIELD = r"(first|last|full|given|family|sur)? ?name"
_NUMBER_FIELD = r"no|nr|nbr|num|number"
_PERSON_NAME = re.compile(
    r"(patient|subject|person|participant|customer|client|user|member|student|employee)"
    rf" ?(id|{_NUMBER_FIELD}|code|key|ref|{_NAME_FIELD})?"
    r"|(nurse|doctor|physician|clinician|provider|resident|operator|staff)"
    rf" ?(code|key|ref|{_NAME_FIELD})"
    r"|.*(stay|admission|encounter|account|record|session) ?(key|ref)"
    rf"|(account|case|nhs|medical record) ?({_NUMBER_FIELD})|{_NAME_FIELD}|ssn"
)
# These may also be counts, such as of emails sent, or the number of a patient's admission.
_RECORD_NAME = re.compile(
    r"e? ?mail( ?address)?"
    rf"|(phone|stay|admission|encounter|record|visit) ?({_NUMBER_FIELD})?"
)
# The values of these attributes can resemble serial numbers.
_ATTRIBUTE_NAME = re.compile(
    r"\b(age|year|salary|wage|income|price|cost|amount|balance|value|total|count|population|mileage"
    r"|weight|dose|pressure|platelet|icd\d*|drg|dx|diagnosis)s?\b"
)
_SERIAL_CODE = re.compile(r"\D*\d{3,}")
# Years and weights in grams have four digits, so only longer integers are excluded by value.
_MIN_ID_VALUE, _MIN_SERIAL_VALUE = 1_000, 10_000
_MIN_ID_COUNT = 20
# A binary column identifies nobody, whatever its name.
_MAX_ANONYMOUS_VALUES = 2


def is_identifier(log: Log, name: str) -> bool:
    """Return whether the name or the values of column `name` are those of an identifier."""
    values, words = log.columns[name], split_words(name)
    distinct = np.asarray(pd.Series(values).dropna().unique())
    if _ID_NAME.search(name) or _has_identifier_name(words, distinct):
        return True
    is_attribute = _ATTRIBUTE_NAME.search(words) is not None
    if isinstance(values, pd.Categorical):
        is_serial = not is_attribute and all(map(_SERIAL_CODE.fullmatch, values.categories))
        is_shared = find_common_categories(values, log.group)
        return not is_shared or (is_serial and can_name_group(log, name))
    if is_attribute:
        return False
    if _is_serial(distinct) and can_identify(log, name):
        return True
    if _is_enumeration(distinct, len(values)):
        # A row number tells episodes apart. Within a single episode, it is only the time.
        return bool(log.episode.any())
    return _is_enumeration(distinct, log.group.max() + 1) and is_episode_constant(log, name)


def can_identify(log: Log, name: str) -> bool:
    """Return whether column `name` holds one text or large integer per episode."""
    values = log.columns[name]
    if not isinstance(values, pd.Categorical):
        measured = values[~np.isnan(values)]
        if np.abs(measured).max() < _MIN_ID_VALUE or (measured % 1).any():
            return False
    return is_episode_constant(log, name) or is_final(log, name)


def can_name_group(log: Log, name: str, more_than: int = _MAX_ANONYMOUS_VALUES) -> bool:
    """Return whether column `name`, with over `more_than` categories, may be an undeclared group.

    Once `group` is declared, rules can read only the categories that several groups share.
    """
    values = log.columns[name]
    return (
        isinstance(values, pd.Categorical)
        and len(values.categories) > more_than
        and bool(log.roles.episode)
        and np.array_equal(log.group, log.episode)
        and is_episode_constant(log, name)
    )


def _has_identifier_name(words: str, distinct: np.ndarray) -> bool:
    if len(distinct) <= _MAX_ANONYMOUS_VALUES:
        return False
    is_text = distinct.dtype.kind != "f"
    if _RECORD_NAME.fullmatch(words):
        return bool(len(distinct) >= _MIN_ID_COUNT and (is_text or distinct.min() >= _MIN_ID_VALUE))
    if _JOINED_ID_NAME.search(words) and not _WORD_ENDING_IN_ID.search(words):
        return is_text or not (distinct % 1).any()
    return _PERSON_NAME.fullmatch(words) is not None


def _is_serial(numbers: np.ndarray) -> bool:
    """Return whether large integers are serial numbers. Amounts vary in scale or are round."""
    if len(numbers) <= _MAX_ANONYMOUS_VALUES or numbers.min() < _MIN_SERIAL_VALUE:
        return False
    has_one_scale = np.ptp(np.log10(numbers) // 1) == 0 or numbers.max() < 2 * numbers.min()
    return bool(has_one_scale and (numbers % 10).any())


def _is_enumeration(numbers: np.ndarray, count: int) -> bool:
    """Return whether `numbers` are `count` consecutive integers from a start like 0, 1 or 1001."""
    if not len(numbers) == count >= _MIN_ID_COUNT:
        return False
    return bool(numbers.min() % 100 in (0, 1) and (np.diff(np.sort(numbers)) == 1).all())
