"""Size limits for rules from files and text. Each is far above what a search returns."""

from logic_envs.core.files import MEGABYTE

MAX_TREE_RULES = 2_000
MAX_CONDITIONS = 100
MAX_NESTING_DEPTH = 100
"""The maximum depth of a tree, and of the expression of an invented predicate."""
MAX_DEFINITION_SIZE = 10_000
"""The maximum number of symbols in the fully expanded expression of an invented predicate."""
MAX_NEW_THRESHOLDS = 1_000
MAX_FORM_FEATURES = 1_000
MAX_MAGNITUDE = 1e15
"""The maximum magnitude of a number in a linear form, and of a weight in a feature's units."""
MAX_TEXT_LENGTH = MEGABYTE
MAX_LINE_LENGTH = 100_000
MAX_LINES = 20_000
