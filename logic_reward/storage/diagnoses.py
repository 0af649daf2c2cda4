"""Convert diagnosis statistics to and from JSON and tensors."""

from dataclasses import asdict
from typing import Any

import numpy as np
from scipy import sparse

from logic_reward.applications.diagnoses.profiles import Profiles
from logic_reward.applications.diagnoses.statistics import Statistics
from logic_reward.storage.archive import Tensors, add_prefix, select_prefix

_SCALARS = ("visits", "returns", "min_patients", "mean_visit_size")
_BY_CODE = ("in_visits", "in_returns", "exposure", "recurred")


def serialize_statistics(statistics: Statistics) -> tuple[dict[str, Any], dict[str, np.ndarray]]:
    followed = statistics.followed.tocoo()
    pairs = {"earlier": followed.row, "later": followed.col, "total": followed.data}
    tensors = {
        **{name: getattr(statistics, name) for name in _BY_CODE},
        **add_prefix("followed", pairs),
        **add_prefix("profiles", asdict(statistics.profiles)),
    }
    scalars = {name: getattr(statistics, name) for name in _SCALARS}
    return {**scalars, "codes": list(statistics.codes)}, tensors


def deserialize_statistics(value: dict[str, Any], tensors: Tensors) -> Statistics:
    codes, pairs = tuple(value["codes"]), select_prefix("followed", tensors)
    entries = pairs["total"], (pairs["earlier"], pairs["later"])
    return Statistics(
        codes=codes,
        visits=value["visits"],
        returns=value["returns"],
        min_patients=value["min_patients"],
        mean_visit_size=value["mean_visit_size"],
        **{name: tensors[name] for name in _BY_CODE},
        followed=sparse.csr_array(entries, shape=(len(codes), len(codes))),
        profiles=Profiles(**select_prefix("profiles", tensors)),
    )
