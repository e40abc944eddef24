"""The `[mqtt]` service: each stream's records, events and state, published to a broker."""

from collections.abc import Callable, Mapping
from importlib.util import find_spec
from threading import Thread

from contourflow.client import Client
from contourflow.errors import InputError
from contourflow.integrations.alerts import Alerts, run_all
from contourflow.integrations.mqtt.options import MqttOptions, broker_of
from contourflow.pipeline.launch.model import Launch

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
    options: MqttOptions,
    clients: Mapping[str, Client],
    announce: Callable[[str], None],
    launch: Launch,
) -> None:
    from contourflow.integrations.mqtt.publisher import Publisher, withdraw_removed

    broker = broker_of(options)
    streams = [Alerts(launch, stream, client) for stream, client in clients.items()]
    publishers = [Publisher(options, broker, each) for each in streams]
    announce(f"MQTT: publishing under {broker.root}/ on {broker}")
    Thread(target=withdraw_removed, args=(options, broker, launch), daemon=True).start()
    jobs = [
        job
        for each in publishers
        for job in (each.publish_events, each.publish_records, each.publish_state)
    ]
    run_all(jobs, [each.stop for each in streams])
