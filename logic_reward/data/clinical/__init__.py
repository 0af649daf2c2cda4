"""Decision tables from intensive-care records."""

from logic_reward.applications.sepsis.icu_sepsis import icu_sepsis_table
from logic_reward.applications.sepsis.table import SepsisTable, Summary, sepsis_table

__all__ = ["SepsisTable", "Summary", "icu_sepsis_table", "sepsis_table"]
