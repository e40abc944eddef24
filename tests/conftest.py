import pytest

from contourflow import InputError
from contourflow.models.sam.network import load_sam
from tests.support.requirements import require

# These take longest, and go first. The many short files then keep every worker busy to the end.
SLOW = ["e2e/test_installed", "viewer", "pipeline", "e2e", "integrations", "deployment", "io/live"]


def pytest_collection_modifyitems(items):
    items.sort(key=lambda item: [not item.nodeid.startswith(f"tests/{each}") for each in SLOW])


@pytest.fixture(scope="session")
def sam():
    try:
        return load_sam(None)
    except InputError as error:
        require(False, str(error))
