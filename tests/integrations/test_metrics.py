from prometheus_client import CollectorRegistry, generate_latest

from contourflow.client import Client
from contourflow.integrations.metrics import StatusCollector
from tests.support.cameras import free_port


def test_a_coordinator_that_is_down_is_a_zero_and_no_failed_scrape():
    registry = CollectorRegistry()
    client = Client(f"tcp://127.0.0.1:{free_port()}", timeout=0.05)
    registry.register(StatusCollector({"door": client}))

    lines = generate_latest(registry).decode().splitlines()
    assert [line for line in lines if line[0] != "#"] == ['contourflow_up{stream="door"} 0.0']
