import pytest

from tests.resources.repositories.conftest import origin  # noqa: F401
from tests.support.cast import apply


@pytest.fixture
def platform(model):
    apply({"resources": [{"name": "platform", "type": "platform"}]})
