import pytest

from tests.logic_reward.applications.sepsis.mimic_builder import MimicBuilder


@pytest.fixture
def mimic_iv(tmp_path):
    return MimicBuilder(tmp_path / "mimic")


@pytest.fixture
def mimic_iii(tmp_path):
    return MimicBuilder(tmp_path / "mimic", is_mimic_iii=True)


@pytest.fixture(params=["mimic_iii", "mimic_iv"])
def mimic(request):
    return request.getfixturevalue(request.param)
