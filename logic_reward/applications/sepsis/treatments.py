"""Label each window with its treatment, from the input tables of MetaVision and CareVue."""

import numpy as np
import pandas as pd

from logic_reward.applications.mimic import MimicDirectory, MimicTable
from logic_reward.applications.sepsis.input_items import (
    FLUID_BOLUSES,
    FLUIDS,
    SWAPPED_RATE_ITEMS,
    VASOPRESSORS,
)
from logic_reward.applications.sepsis.windows import Windows

TREATMENTS = ("none", "fluids", "vasopressor", "both")
# The smallest usual bolus. A keep-open line runs at about 10 mL per hour.
MIN_FLUID_ML = 250

_MILLILITRES_PER_UNIT = {"ml": 1, "cc": 1, "cm3": 1, "l": 1000}
# MetaVision gives a bolus a nominal duration of one minute, and its times have no seconds.
_MAX_BOLUS_HOURS = 1.5 / 60
_INSTANT_HOURS = 1e-6
# CareVue charts a running drug about hourly, and does not always chart that it stopped.
_MAX_CAREVUE_RATE_HOURS = 4
_ORDER_KEY = ["stay_id", "linkorderid"]
_DRUG_KEY = ["stay_id", "itemid"]
_SHARED_COLUMNS = [*_ORDER_KEY, "itemid", "amount", "amountuom"]
_COLUMNS_BY_SYSTEM = {
    "metavision": ["starttime", "endtime", "statusdescription"],
    "carevue": ["charttime", "stopped", "rate"],
}


def open_input_tables(directory: MimicDirectory) -> dict[str, MimicTable]:
    """Open the input table of each charting system. MIMIC-III needs at least one of its two."""
    names = {"metavision": "inputevents"}
    if directory.is_mimic_iii:
        names = {"metavision": "inputevents_mv", "carevue": "inputevents_cv"}
    present = {system: name for system, name in names.items() if directory.has_table(name)} or names
    return {
        system: directory.open_table(name, _SHARED_COLUMNS + _COLUMNS_BY_SYSTEM[system], ["rate"])
        for system, name in present.items()
    }


def is_covered(system: pd.Series, tables: dict[str, MimicTable]) -> pd.Series:
    """Return whether `tables` hold all inputs of each stay. A stay can span both systems."""
    return system.isin(tables) | (len(tables) == len(_COLUMNS_BY_SYSTEM))


class Treatments:
    """Accumulates the fluids and vasopressors of each window.

    Attributes:
        charted_stay_ids: The ids of the stays with at least one input of any kind.
        unusable_count: The number of inputs dropped for a missing or invalid time or unit.
    """

    def __init__(self, windows: Windows) -> None:
        self.charted_stay_ids: set[float] = set()
        self.unusable_count = 0
        self._windows = windows
        self._fluid_ml = np.zeros(len(windows))
        self._has_vasopressor = np.zeros(len(windows), bool)

    def add_table(self, table: MimicTable) -> None:
        """Add the inputs of one table."""
        relevant_blocks, drug_orders = [], []
        for block in table.iter_matching_blocks("stay_id", self._windows.stays.index):
            if "statusdescription" in block:
                # A rewritten order was entered by mistake and never given.
                block = block[_normalize_text(block.pop("statusdescription")) != "rewritten"]
            self.charted_stay_ids.update(block["stay_id"].unique())
            relevant_blocks.append(block[block["itemid"].isin(FLUIDS + VASOPRESSORS)])
            drug_orders.append(
                block.loc[~block["itemid"].isin(FLUIDS), _ORDER_KEY].drop_duplicates()
            )
        if relevant_blocks:
            inputs = pd.concat(relevant_blocks, ignore_index=True)
            self._add_vasopressors(inputs[inputs["itemid"].isin(VASOPRESSORS)])
            self._add_fluids(_select_fluids(inputs, pd.concat(drug_orders).dropna()))

    def get_labels(self) -> np.ndarray:
        """Return the treatment label of each window."""
        # MetaVision stores 250 mL as 249.99999.
        has_fluids = self._fluid_ml.round() >= MIN_FLUID_ML
        return np.array(TREATMENTS)[has_fluids + 2 * self._has_vasopressor]

    def _add_vasopressors(self, entries: pd.DataFrame) -> None:
        if "charttime" in entries:
            hour = self._windows.to_stay_hours(entries, "charttime")
            intervals = _build_carevue_drug_intervals(entries.assign(hour=hour))
        else:
            is_given = (entries.filter(["amount", "rate"]) > 0).any(axis=1)
            intervals = self._build_metavision_intervals(entries[is_given])
        self._has_vasopressor |= self._distribute_amounts(intervals.assign(amount=1.0)) > 0

    def _add_fluids(self, entries: pd.DataFrame) -> None:
        unit = _normalize_text(entries["amountuom"])
        if "charttime" in entries:
            # CareVue's volumes are in millilitres, also where the unit is blank.
            unit = unit.replace("", "ml")
        millilitres = entries["amount"] * unit.map(_MILLILITRES_PER_UNIT).astype(float)
        entries = entries.assign(amount=millilitres)
        if "charttime" in entries:
            hour = self._windows.to_stay_hours(entries, "charttime")
            intervals = _build_carevue_fluid_intervals(entries.assign(hour=hour))
        else:
            intervals = self._build_metavision_intervals(entries)
        self._fluid_ml += self._distribute_amounts(intervals)

    def _build_metavision_intervals(self, entries: pd.DataFrame) -> pd.DataFrame:
        start = self._windows.to_stay_hours(entries, "starttime")
        end = self._windows.to_stay_hours(entries, "endtime")
        is_bolus = (start <= end) & (end - start < _MAX_BOLUS_HOURS)
        return entries.assign(start=start, end=np.where(is_bolus, start, end))

    def _distribute_amounts(self, intervals: pd.DataFrame) -> np.ndarray:
        """Return each window's share of the amounts. An empty interval falls in one window."""
        is_usable = intervals["amount"].notna() & (intervals["start"] <= intervals["end"])
        self.unusable_count += int((~is_usable).sum())
        intervals = intervals[is_usable]
        end = np.maximum(intervals["end"], intervals["start"] + _INSTANT_HOURS)
        return self._windows.sum_by_overlap(intervals.assign(end=end))


def _select_fluids(inputs: pd.DataFrame, drug_orders: pd.DataFrame) -> pd.DataFrame:
    """Select the fluid entries, except carriers, which share their order with another item."""
    orders = pd.MultiIndex.from_frame(inputs[_ORDER_KEY])
    is_carrier = orders.isin(pd.MultiIndex.from_frame(drug_orders))
    return inputs[inputs["itemid"].isin(FLUIDS) & ~is_carrier & (inputs["amount"] > 0)]


def _build_carevue_fluid_intervals(entries: pd.DataFrame) -> pd.DataFrame:
    """Assign each volume to the hour before its entry, and each bolus to that hour's midpoint.

    A bolus that was divided between two windows could fall below the threshold in both.
    """
    is_bolus = entries["itemid"].isin(FLUID_BOLUSES) | (entries["amount"] >= MIN_FLUID_ML)
    margin = is_bolus / 2
    return entries.assign(start=entries["hour"] - 1 + margin, end=entries["hour"] - margin)


def _build_carevue_drug_intervals(entries: pd.DataFrame) -> pd.DataFrame:
    """Return the intervals in which a vasopressor was given.

    A rate holds until the next entry of its drug. An amount that no charted rate accounts for was
    given in the hour before its entry.
    """
    is_swapped = entries["itemid"].isin(SWAPPED_RATE_ITEMS)
    is_stopped = _normalize_text(entries["stopped"]).str.startswith(("stopped", "d/c"))
    entries = entries.assign(
        rate=entries["rate"].mask(is_swapped, entries["amount"]).mask(is_stopped, 0),
        amount=entries["amount"].mask(is_swapped, entries["rate"]),
    )
    entries = entries.groupby([*_DRUG_KEY, "hour"], as_index=False, dropna=False)[
        ["rate", "amount"]
    ].max()
    hour, drugs = entries["hour"], entries.groupby(_DRUG_KEY)
    is_running = drugs["rate"].ffill() > 0
    end = np.minimum(drugs["hour"].shift(-1).fillna(hour), hour + _MAX_CAREVUE_RATE_HOURS)
    infusions = entries.assign(start=hour, end=end.where(is_running))

    drug = drugs.ngroup()
    previous_end = infusions["end"].groupby(drug).ffill().groupby(drug).shift()
    is_accounted_for = (entries["rate"] > 0) | (previous_end > hour - 1)
    doses = entries.assign(start=hour - 1, end=hour)[(entries["amount"] > 0) & ~is_accounted_for]
    return pd.concat([infusions[is_running], doses])


def _normalize_text(values: pd.Series) -> pd.Series:
    return values.fillna("").str.strip().str.lower()
