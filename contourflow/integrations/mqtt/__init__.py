"""The `[mqtt]` service: each stream's records, events and state, published to a broker."""

from collections.abc import Callable, Mapping
from concurrent.futures import ThreadPoolExecutor, as_completed
from importlib.util import find_spec

from contourflow.client import Client
from contourflow.errors import InputError
from contourflow.integrations.mqtt.options import MqttOptions, broker_of

OPTIONS = MqttOptions


def check(options: MqttOptions) -> None:
    if find_spec("paho") is None:
        raise InputError(
            'mqtt: this needs the `mqtt` extra: in contourflow\'s folder, run pip install ".[mqtt]"'
        )
    # Imported late, since paho is an extra.
    from contourflow.integrations.mqtt.connection import Unreachable, try_broker

    try:
        try_broker(broker_of(options))
    except Unreachable:
        if not options.wait:
            raise


def serve(
    options: MqttOptions, clients: Mapping[str, Client], announce: Callable[[str], None]
) -> None:
    from contourflow.integrations.mqtt.publisher import Publisher

    broker = broker_of(options)
    publishers = [Publisher(options, broker, stream, client) for stream, client in clients.items()]
    announce(f"MQTT: publishing under {broker.root}/ on {broker}")
    jobs = [
        job
        for each in publishers
        for job in (each.publish_events, each.publish_records, each.publish_state)
    ]
    with ThreadPoolExecutor(len(jobs)) as pool:
        try:
            for done in as_completed([pool.submit(job) for job in jobs]):
                done.result()
        finally:
            for publisher in publishers:
                publisher.stop()
