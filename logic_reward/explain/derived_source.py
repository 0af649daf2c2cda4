"""Express a table's derived columns in Python, with the functions of `derived.py.jinja`."""

from logic_reward.data.tables.derivation import DECIMALS, SECONDS_PER_UNIT, WEEKDAYS
from logic_reward.data.tables.layout import Layout

HELPER_NAMES = (
    "datetime", "list_values", "get_lag", "compute_mean", "read_time", "read_hour", "measure_time",
    "is_extreme",
)  # fmt: skip


def compile_column(name: str, layout: Layout) -> str:
    """Return an expression in `row` and `earlier_rows` for the numeric or derived column `name`."""
    if (derivation := layout.derived.get(name)) is None:
        return f"read_number(row, {name!r})"
    kind, time, unit = derivation.kind, layout.time, derivation.unit
    match kind:
        case "step":
            return "len(earlier_rows) + 1"
        case "time":
            return f"read_number(row, {time!r})"
        case "hour":
            return f"round(read_hour(row[{time!r}]), {DECIMALS})"
        case "weekday":
            return f"{WEEKDAYS!r}[read_time(row[{time!r}]).weekday()]"
        case "elapsed" | "interval":
            rows = "[*earlier_rows, row]" if kind == "elapsed" else "[*earlier_rows[-1:], row]"
            scale = f" / {SECONDS_PER_UNIT[unit]}" if unit else ""
            value = f"round(measure_time({rows}, {time!r}){scale}, {DECIMALS})"
            return value if kind == "elapsed" else f"{value} if earlier_rows else math.nan"
        case "lowest" | "highest":
            value = compile_column(derivation.columns[0], layout)
            select = "min" if kind == "lowest" else "max"
            return f"is_extreme({value}, [{value} for row in alternatives], {select})"
        case "difference":
            left, right = (compile_column(operand, layout) for operand in derivation.columns)
            return f"round(({left}) - ({right}), {DECIMALS})"

    (column,) = derivation.columns or [layout.action]
    rows = "[*earlier_rows, row]" if kind == "latest" else "earlier_rows"
    if derivation.action is not None:
        test = f"has_label(earlier[{layout.action!r}], {derivation.action!r})"
        rows = f"[earlier for earlier in earlier_rows if {test}]"
    if derivation.is_per_alternative and layout.choice_format:
        key = layout.choice_format.identity
        rows = "earlier_rows[-1:]" if kind == "chosen" else rows
        rows = f"[earlier for earlier in {rows} if earlier[{key!r}] == row[{key!r}]]"
        if not derivation.columns:
            return f"len({rows})"
    unknown = f", {layout.unknown!r}" if layout.unknown and not derivation.columns else ""
    values = f"list_values({rows}, {column!r}{unknown})"
    if kind == "count":
        return f"len({values})"
    if kind in ("mean", "chosen_mean"):
        return f"round(compute_mean({values}, {derivation.category!r}), {DECIMALS})"
    value = f"get_lag({values}, {derivation.lag})"
    return value if (layout.inputs | layout.outcomes).get(column) else f"float({value})"
