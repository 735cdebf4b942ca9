from tests.resources.repositories.conftest import origin  # noqa: F401
