import pytest

from contourflow import InputError
from contourflow.models.sam.network import load_sam
from tests.support.requirements import require


@pytest.fixture(scope="session")
def sam():
    try:
        return load_sam(None)
    except InputError as error:
        require(False, str(error))
