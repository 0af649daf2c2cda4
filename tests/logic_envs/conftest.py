import pytest

from logic_envs.registration import ENTRY_POINTS


@pytest.fixture(params=list(ENTRY_POINTS))
def env_id(request):
    """Parametrise a test over every registered env."""
    return request.param
