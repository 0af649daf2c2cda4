"""Parsing calendar dates into days since 1970."""

import numpy as np
import pandas as pd

from logic_reward.data.logs.cells import Cells

_MONTH = "(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*"
_YEAR_FIRST = r"(\d{4})[./-](\d\d?)[./-](\d\d?)"
_YEAR_LAST = r"(\d\d?)[./-] ?(\d\d?)[./-] ?(\d{4}|\d\d)\b"
# Arrow rejects unnamed capturing groups.
DATE_PATTERN = (
    rf"{_YEAR_FIRST}|{_YEAR_LAST}|\d{{4}}[ /-]{_MONTH}[ /-]\d\d?"
    rf"|(?:\d\d?(?:st|nd|rd|th|\.)?[ /-]?{_MONTH}\.?|{_MONTH}\.? \d\d?(?:st|nd|rd|th)?)"
    r",?[ /-]?(?:\d{4}|\d\d)\b"
).replace(r"(\d", r"(?:\d")
MONTH_PATTERN = rf"(?:19|2\d)\d\d-(?:0[1-9]|1[0-2])|{_MONTH}[ -]\d{{4}}"
DAY_FIRST_HINT = "day_first=True or day_first=False"


def parse_dates(cells: Cells, texts: np.ndarray, day_first: bool | None) -> np.ndarray:
    """Return the days since 1970 of `texts`, the date part of each distinct value of `cells`."""
    codes, distinct = pd.factorize(texts)
    # The last four digits of yyyymmdd are at most 1231, so they are never taken for a year.
    dates = pd.Series(distinct, dtype=object).replace(
        {r"^(\d\d?)(\d\d)((?:19|2\d)\d\d)$": r"\1/\2/\3", r"^(\d{4})(\d\d)(\d\d)$": r"\1-\2-\3"},
        regex=True,
    )
    year, month, day = _extract_integers(dates, _YEAR_FIRST)[:, codes]
    first, second, last = _extract_integers(dates, _YEAR_LAST)[:, codes]
    if (is_year_last := last >= 0).any():
        if day_first is None:
            day_first = _infer_day_first(cells, first, second, is_year_last & (last < 100))
        fields = (second, first) if day_first else (first, second)
        cells.reject_values(
            fields[0] > 12, f"where the {'day' if day_first else 'month'} cannot come first."
        )
        year, month, day = np.where(is_year_last, (expand_year(last), *fields), (year, month, day))
    days = compute_days(year, month, day)
    other_dates = dates.where(dates.str.fullmatch(f"{MONTH_PATTERN}|.*[a-z].*"))
    parsed = pd.to_datetime(other_dates, format="mixed", errors="coerce").to_numpy("datetime64[D]")
    days = np.where(np.isnat(parsed)[codes], days, parsed.astype(np.int64)[codes])
    cells.reject_values(np.isnan(days), "which is not a valid date. Write it as 2024-01-31 08:00.")
    return days.astype(np.int64)


def expand_year(year: np.ndarray) -> np.ndarray:
    """Return `year` with two-digit values mapped to the range 1969 to 2068, as in POSIX."""
    return np.where(year < 100, 1969 + (year - 69) % 100, year)


def compute_days(year: np.ndarray, month: np.ndarray, day: np.ndarray) -> np.ndarray:
    """Return the days since 1970 of each date, or NaN where the date does not exist."""
    months = (12 * (year - 1970) + month - 1).astype("datetime64[M]")
    dates = months.astype("datetime64[D]") + (day - 1).astype("timedelta64[D]")
    is_valid = (month >= 1) & (month <= 12) & (dates.astype("datetime64[M]") == months)
    return np.where(is_valid, dates.astype(np.int64), np.nan)


def _extract_integers(texts: pd.Series, pattern: str) -> np.ndarray:
    """Return one row for each group of `pattern`, with -1 where a text does not match."""
    return texts.str.extract(f"^{pattern}$").astype(float).fillna(-1).to_numpy(np.int64).T


def _infer_day_first(
    cells: Cells, first: np.ndarray, second: np.ndarray, has_short_year: np.ndarray
) -> bool:
    hint = f"Give {DAY_FIRST_HINT}, or write dates as 2024-01-31."
    cells.reject_values(
        has_short_year, f"where the day, the month or the year may come first. {hint}"
    )
    if (first > 12).any() or (second > 12).any():
        return bool((first > 12).any())
    cells.reject_values(first != second, f"where the day or the month may come first. {hint}")
    return True
