import pytest

from contourflow import InputError
from contourflow.tracking.model_cache import backbone_path
from tests.support.requirements import require


@pytest.fixture(scope="session")
def backbone():
    try:
        return backbone_path(None)
    except InputError as error:
        require(False, str(error))
