"""Reading a decision log from a file or a DataFrame into a validated `Log`."""

from logic_reward.data.logs.csv_writer import write_csv
from logic_reward.data.logs.log import Log
from logic_reward.data.logs.reader import read_columns, read_log
from logic_reward.data.logs.sources import FormatOptions, LogSource

__all__ = ["FormatOptions", "Log", "LogSource", "read_columns", "read_log", "write_csv"]
