"""Converting time zone names and offsets to seconds east of UTC."""

import re

import numpy as np
import pandas as pd

from logic_reward.data.logs.times.column import ROW_ORDER_HINT, SECONDS_PER_HOUR, TimeColumn

# Hours east of UTC, by region.
_REGIONS: tuple[dict[str, float], ...] = (
    {"z": 0, "ut": 0, "utc": 0, "gmt": 0},
    {"bst": 1, "wet": 0, "west": 1, "cet": 1, "cest": 2, "eet": 2, "eest": 3, "msk": 3},
    {"met": 1, "mest": 2, "mez": 1, "mesz": 2},
    {"nst": -3.5, "ast": -4, "est": -5, "cst": -6, "mst": -7, "pst": -8, "akst": -9, "hst": -10}
    | {"ndt": -2.5, "adt": -3, "edt": -4, "cdt": -5, "mdt": -6, "pdt": -7, "akdt": -8, "hdt": -9},
    {"awst": 8, "acst": 9.5, "acdt": 10.5, "aest": 10, "aedt": 11, "nzst": 12, "nzdt": 13},
    {"hkt": 8, "sgt": 8, "jst": 9, "kst": 9, "pkt": 5, "wat": 1, "sast": 2, "eat": 3},
    {"ist": 2, "idt": 3},
)
# These also name zones elsewhere, so they count only beside another name of their region.
_AMBIGUOUS_NAMES = {"ast", "cst", "ist"}
_OFFSET = re.compile(r"([+-])(\d\d?)(?::?(\d\d))?(?![\d.,])")


def parse_zone_offsets(column: TimeColumn, zones: np.ndarray) -> np.ndarray:
    """Return the UTC offset in seconds of each of the N lower-case `zones`.

    A zone with an unknown offset gives 0. That preserves the order of an episode that has no other
    zone, and any other episode raises an error.
    """
    codes, distinct = pd.factorize(zones)
    names = [zone.strip("()[] ") for zone in distinct]
    known: dict[str, float] = {}
    for region in _REGIONS:
        if (region.keys() & names) - _AMBIGUOUS_NAMES:
            known |= region
    hours = np.array([_parse_offset(name, known) for name in names])[codes]
    previous, current = column.adjacent_rows
    is_unordered = (codes[previous] != codes[current]) & np.isnan(column.compute_steps(hours))
    if is_unordered.any():
        pair = previous[is_unordered][0], current[is_unordered][0]
        row, other_row = pair if np.isnan(hours[pair[0]]) else pair[::-1]
        raise column.build_error(
            row,
            "whose time zone is missing, unknown or ambiguous, but the same episode has another "
            f"zone in {column.describe_row(other_row)}. Write UTC offsets such as +01:00, or give "
            f"{ROW_ORDER_HINT}.",
        )
    return np.rint(np.nan_to_num(hours) * SECONDS_PER_HOUR).astype(np.int64)


def _parse_offset(zone: str, known: dict[str, float]) -> float:
    """Return the hours east of UTC, or NaN if `zone` has no offset and is not in `known`."""
    if (match := _OFFSET.search(zone)) is None:
        return known.get(zone, np.nan)
    hours = int(match[2]) + int(match[3] or 0) / 60
    # GMT+2 is east of UTC, but the IANA name Etc/GMT+2 follows POSIX and is west of it.
    return -hours if (match[1] == "-") != zone.startswith("etc/") else hours
