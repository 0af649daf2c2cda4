import gc
import os
from pathlib import Path
from unittest import mock

import pytest

os.environ.setdefault("SDL_VIDEODRIVER", "dummy")
# The nets are small, and parallel test workers would compete for the cores.
os.environ.setdefault("OMP_NUM_THREADS", "1")
# With torch imported, each full collection scans a million objects.
gc.set_threshold(50_000)


@pytest.fixture(scope="session")
def public_data():
    """Return the directory of public data sets, which is not part of the repository."""
    default = Path(__file__).parents[2] / "shared" / "data"
    directory = Path(os.environ.get("LOGIC_REWARD_DATA", default))
    if not directory.is_dir():
        pytest.skip("set LOGIC_REWARD_DATA to the directory that contains ipc2000/ and ipc2023/")
    return directory


@pytest.fixture
def small_linear_budget():
    """Run two searches for linear rules instead of four, and fewer rollouts."""
    from logic_reward.search.linear.config import LINEAR

    with mock.patch.dict(vars(LINEAR), search_count=2, exchange_count=1, round_episodes=32):
        yield
