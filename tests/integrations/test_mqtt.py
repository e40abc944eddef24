"""The MQTT node on real graphs, against Mosquitto."""

import json
import os
import signal
import ssl
import time
from urllib.parse import quote
from urllib.request import urlopen

import pytest

from contourflow.client import Client
from contourflow.errors import InputError
from contourflow.integrations.mqtt import MqttOptions, check
from contourflow.integrations.mqtt.connection import Connection
from contourflow.integrations.mqtt.discovery import Discovery
from contourflow.integrations.mqtt.options import PASSWORD_VARIABLE, broker_of
from contourflow.integrations.mqtt.publisher import _problem_in
from contourflow.integrations.mqtt.queue import Publication
from contourflow.integrations.mqtt.topics import Topics, totals_messages
from contourflow.io.live.sender import FrameSender
from contourflow.zones import Totals, check_zone_set
from tests.integrations.conftest import entities
from tests.support.cameras import free_port
from tests.support.discs import LEFT, box_around, picture, pushing
from tests.support.footage import GATE, Pusher, scene
from tests.support.launch import refusal, start, write_video
from tests.support.mqtt import PASSWORD, USER, follow_mosquittos_recipe
from tests.support.processes import records_in, summary_of, until

ODD_NAME, ODD_LEVEL = "a/b+#{{ 7 }} é", "a%2Fb%2B%23{{ 7 }} é"
WEST = {"name": "west", "polygon": [0, 0, 200, 0, 200, 270, 0, 270]}


def test_a_file_gives_its_records_events_and_sensors(tmp_path, broker):
    frames = [picture((120 + 8 * number, 110), None) for number in range(26)]
    stream = {
        "source": str(write_video(tmp_path / "clip.mp4", frames)),
        "box": box_around(LEFT),
        "zones": [WEST, {"name": ODD_NAME, "polygon": [280, 0, 480, 0, 480, 270, 280, 270]}],
        "lines": [{"name": "gate", "points": [230, 270, 230, 0], "directions": {"right": "in"}}],
    }
    listener = broker.listen()
    with start(tmp_path, {"yard": stream}, "--in-process", mqtt={"url": broker.url}) as run:
        run.finish()
        assert "west: 0 inside, 1 entered; " in run.stdout and "gate: left 0, in 1" in run.stdout
    until(lambda: b"offline" in listener.heard("contourflow/yard/availability"), 10)
    assert listener.heard("contourflow/yard/availability") == [b"online", b"offline"]

    assert list(map(json.loads, listener.heard("contourflow/yard/tracks"))) == records_in(run.out)
    events = list(map(json.loads, listener.heard("contourflow/yard/events")))
    assert events == [
        event | {"reported_frame": record["frame"]}
        for record in records_in(run.out)
        for event in record["events"]
    ]
    assert sorted(event["type"] for event in events) == ["cross", "enter", "enter", "leave"]
    (crossing,) = (event for event in events if event["type"] == "cross")
    late = broker.listen()
    until(lambda: len(late.latest()) == len(listener.latest()) - 3, 10)  # Tracks, events, alerts.
    assert late.state(f"contourflow/yard/zones/{ODD_LEVEL}") == {"count": 1, "ids": [1]}
    assert late.state("contourflow/yard/objects")["frame"] == 25
    assert entities(late).items() >= {
        ("Objects", "1"),
        ("Presence", "ON"),
        ("west occupied", "OFF"),
        (f"{ODD_NAME} occupied", "ON"),
        ("gate to the left", "0"),
        ("gate in", "1"),
        ("west entries", "1"),
        ("gate snapshot", (run.out / crossing["snapshot"]).read_bytes()),
    }
    assert json.loads(entities(listener)["Event"]) == events[-1] | {
        "event_type": events[-1]["type"]
    }
    assert late.state("contourflow/yard/totals") == summary_of(run.out)["totals"]


def test_kills_lose_no_event_and_change_no_total(tmp_path, broker):
    source, base, port = f"zmq+ipc://{tmp_path}/f", "contourflow/main", free_port()
    stream = {"source": source, "box": [6, 10, 28, 28], "overlay": False}
    stream |= {
        "lines": [GATE],
        "zones": [{"name": "east", "polygon": [76, 0, 127, 0, 127, 95, 76, 95]}],
    }
    tables = {"mqtt": {"url": broker.url, "tracks": False}, "metrics": {"port": port}}
    listener, heard = broker.listen(), []

    def logged():
        return [json.loads(line) for line in (run.out / "events.jsonl").read_text().splitlines()]

    def walk(xs):
        push(scene((x, 24), None) for x in xs)

    def wait_for_delivery():
        until(lambda: (run.out / ".state/readers.json").exists() and is_read(), 60)

    def is_read():
        readers = json.loads((run.out / ".state/readers.json").read_text())["readers"]
        return readers["mqtt"] == logged()[-1]["reported_frame"]

    there, back = range(20, 105, 6), range(104, 19, -6)
    with start(tmp_path, {"main": stream}, **tables) as run, FrameSender(source) as sender:
        push = Pusher(run, sender)
        walk([20] * 3 + [*there])
        wait_for_delivery()
        assert run.send("coordinator", signal.SIGKILL)
        until(lambda: run.nodes()["coordinator"]["restarts"])
        walk([104] * 10)

        assert run.send("mqtt", signal.SIGSTOP)
        walk(back)
        assert run.send("mqtt", signal.SIGKILL)
        wait_for_delivery()
        until(lambda: len(listener.heard(f"{base}/events")) >= 4, 30)

        heard += listener.heard(f"{base}/events")
        broker.kill()
        walk(there)
        assert run.send("mqtt", signal.SIGSTOP)  # Until the subscriber is back.
        broker.start()
        listener = broker.listen()
        assert run.send("mqtt", signal.SIGKILL)
        wait_for_delivery()

        totals = Client(run.out).status()["totals"]
        until(lambda: listener.state(f"{base}/totals") == totals, 30)
        until(lambda: len(listener.heard(f"{base}/events")) >= 2, 30)
        metrics = urlopen(f"http://127.0.0.1:{port}/metrics").read().decode()

    assert list(map(json.loads, heard + listener.heard(f"{base}/events"))) == logged()
    assert listener.heard(f"{base}/zones/east/snapshot")[0].startswith(b"\xff\xd8")
    east, gate = totals["zones"]["east"], totals["lines"]["gate"]
    assert (east["enter"], east["leave"], east["ids"], gate["left"], gate["right"]) == (
        2,
        1,
        [1],
        2,
        1,
    )
    assert 'zone_entries_total{label="",stream="main",zone="east"} 2.0' in metrics
    assert 'crossings_total{direction="right",label="",line="gate",stream="main"} 1.0' in metrics


def test_it_outlives_the_broker_and_the_broker_tells_of_its_death(tmp_path, broker, monkeypatch):
    monkeypatch.delenv(PASSWORD_VARIABLE)
    url = f"mqtt://{USER}:{quote(PASSWORD, safe='')}@127.0.0.1:{broker.port}/site"
    base, source = "contourflow/site/main", f"zmq+ipc://{tmp_path}/f"
    stream = {"source": source, "box": box_around(LEFT), "zones": [WEST], "overlay": False}
    listener = broker.listen()
    listener.client.publish(f"{base}/zones/of an earlier run", b"{}", retain=True)
    with (
        start(tmp_path, {"main": stream}, "--in-process", mqtt={"url": url}) as run,
        pushing(source, picture()),
    ):
        until(lambda: entities(listener).get("west occupied") == "ON")
        until(lambda: listener.heard(f"{base}/zones/of an earlier run") == [b"{}", b""], 30)

        broker.kill()
        until(lambda: "is away" in run.stderr, 30)
        run.wait_for_records(10)
        # Frozen, so that a subscriber is there before what was queued is sent.
        assert run.send("mqtt", signal.SIGSTOP)
        broker.start()
        listener = broker.listen()
        assert run.send("mqtt", signal.SIGCONT)
        missed = records_in(run.out)[-3]
        until(lambda: missed in map(json.loads, listener.heard(f"{base}/tracks")), 30)
        assert listener.heard(f"{base}/availability") == [b"online"]
        assert entities(listener)["west occupied"] == "ON"
        assert run.nodes()["mqtt"]["restarts"] == 0

        listener.messages.clear()
        assert run.send("mqtt", signal.SIGKILL)
        until(lambda: b"online" in listener.heard(f"{base}/availability"), 60)
        until(lambda: listener.state(f"{base}/zones/west") == {"count": 1, "ids": [1]}, 30)
        assert listener.heard(f"{base}/availability") == [b"offline", b"online"]

        Client(run.out).set_zones([WEST | {"name": "new"}])
        until(lambda: entities(listener).get("new occupied") == "ON", 30)
        until(lambda: not any("west" in topic for topic in listener.latest()), 30)
        run.wait_for_records(5)
        assert entities(listener)["new entries"] == "1"
        assert len((run.out / "events.jsonl").read_text().splitlines()) == 1

        told = [run.stdout, run.stderr, *(" ".join(p.cmdline()) for p in run.processes())]
    told += [path.read_text("latin-1") for path in run.out.rglob("*") if path.is_file()]
    assert not any("s3cret" in text for text in told)


def test_a_fresh_run_keeps_its_entities_and_a_blind_one_is_offline(tmp_path, broker):
    source, base = f"zmq+ipc://{tmp_path}/f", "contourflow/main"
    pets = WEST | {"name": "pets", "labels": ["dog", "vehicle"]}
    stream = {"source": source, "box": box_around(LEFT), "zones": [WEST, pets], "overlay": False}
    listener, totals = broker.listen(), Totals()
    for zone, label in (("west", "a/b"), ("pets", "cat"), ("pets", "van")):
        totals.add({"type": "enter", "zone": zone, "id": 9, "label": label, "time": 0})
    earlier, topics = (
        totals.table(check_zone_set([WEST, pets], []).zones, []),
        Topics(*base.split("/")),
    )
    configs = Discovery("homeassistant", topics).messages(earlier, False)
    for message in [*configs, *totals_messages(topics, earlier)]:
        listener.client.publish(message.topic, message.payload, 1, True).wait_for_publish(10)

    def is_offline():
        return listener.latest().get(f"{base}/availability") == b"offline"

    def shows(*wanted):
        return entities(listener).items() >= set(wanted)

    present = ("Objects", "1"), ("west occupied", "ON")
    with start(tmp_path, {"main": stream}, "--in-process", mqtt={"url": broker.url}) as run:
        with pushing(source, picture()):
            until(lambda: shows(*present, ("west a/b entries", "0"), ("pets dog objects", "0")))
            until(lambda: "pets cat entries" not in entities(listener), 30)
        removed = [each for each in configs if b"" in listener.heard(each.topic)]
        assert [json.loads(each.payload)["name"] for each in removed] == [
            "pets cat objects",
            "pets cat entries",
        ]
        assert not any("vehicle" in name for name in entities(listener))

        until(lambda: is_offline() and shows(("Objects", "0"), ("west occupied", "OFF")), 30)
        until(lambda: listener.state(f"{base}/status").get("problem") == "no frames are coming", 9)
        with pushing(source, picture()):
            until(lambda: not is_offline() and shows(*present), 30)
            status = Client(run.out).status()

    def problem_after(seconds):
        return _problem_in(status | {"down": [{"node": "detector", "seconds": seconds}]})

    assert (problem_after(1), problem_after(20)) == (None, "down: detector")
    assert "fails" in _problem_in(status | {"failures": 500})


def test_a_frozen_broker_costs_the_oldest_records_and_no_event(broker, caplog):
    listener = broker.listen()
    connection = Connection(broker_of(MqttOptions(url=broker.url)), "up", [], 1e6)
    connection.send([Publication("state", "up", b"online")])
    until(lambda: listener.heard("up"), 30)
    broker.process.send_signal(signal.SIGSTOP)
    for number in range(600):
        record = Publication("record", "tracks", b"%d " % number + bytes(100_000))
        connection.send(
            [record, *[Publication("event", "events", b"%d" % number)] * (number % 60 == 0)]
        )
        time.sleep(0.001)  # Lets the connection take all that it would.
    broker.process.send_signal(signal.SIGCONT)
    connection.close(30)
    until(lambda: listener.heard("up") == [b"online", b"offline"], 30)

    numbers = [int(payload.split()[0]) for payload in listener.heard("tracks")]
    assert len(numbers) < 200 and numbers[-1] == 599
    assert list(map(int, listener.heard("events"))) == list(range(0, 600, 60))
    assert f"oldest {600 - len(numbers)} records were dropped" in caplog.text


@pytest.mark.parametrize("kind", ["state", "event", "record"])
def test_a_message_past_the_brokers_limit_stops_no_other(broker, caplog, monkeypatch, kind):
    monkeypatch.setattr("contourflow.integrations.mqtt.connection._RETRY_S", 0.05)
    broker.restart_with("max_packet_size 2000")
    listener = broker.listen()
    connection = Connection(broker_of(MqttOptions(url=broker.url)), "up", [], 1e6)
    connection.send([Publication("state", "up", b"online")])
    events = [bytes(190 * number) for number in range(1, 11)]
    for number, event in enumerate(events):
        large = Publication(kind, "large", bytes(3000 + number))
        connection.send(
            [large, Publication("event", "events", event), Publication("record", "tracks", b"r")]
        )
    until(lambda: len(listener.heard("tracks")) >= 10, 30)
    connection.send([Publication(kind, "large", b"small again")])
    until(lambda: listener.heard("large") == [b"small again"], 30)

    assert listener.heard("events") == events
    assert listener.latest()["up"] == b"online"
    assert caplog.text.count("bytes or more on large are left out") == 1
    connection.close(30)


def test_a_late_broker_gets_what_waited_and_a_late_will_is_put_right(broker, caplog):
    broker.kill()
    connection = Connection(broker_of(MqttOptions(url=broker.url)), "up", [], 1e6)
    connection.send([Publication("state", "up", b"online")])
    until(lambda: "is away" in caplog.text, 30)
    broker.start()
    listener = broker.listen()
    until(lambda: listener.heard("up") == [b"online"], 30)

    listener.client.publish("up", b"offline", retain=True)

    until(lambda: listener.heard("up") == [b"online", b"offline", b"online"], 30)
    connection.close(30)


def test_tls_carries_messages_with_a_client_certificate(broker):
    options = MqttOptions(
        url=f"mqtts://{USER}@127.0.0.1:{broker.mutual_port}",
        ca_file=broker.certificate,
        cert_file=broker.client_certificate,
        key_file=broker.client_key,
    )
    check(options)
    listener = broker.listen()
    Connection(broker_of(options), "up", [], 1e6).close(30)
    until(lambda: listener.heard("up") == [b"offline"], 30)


def test_an_authority_made_by_mosquittos_recipe_is_trusted(tmp_path, broker, monkeypatch):
    def strict_context(usual=ssl.create_default_context, **options):
        """The default from Python 3.13 on."""
        context = usual(**options)
        context.verify_flags |= ssl.VERIFY_X509_STRICT
        return context

    monkeypatch.setattr(ssl, "create_default_context", strict_context)
    (authority, certificate, key), port = follow_mosquittos_recipe(tmp_path), free_port()
    broker.restart_with(f"listener {port} 127.0.0.1\ncertfile {certificate}\nkeyfile {key}")

    check(MqttOptions(url=f"mqtts://{USER}@localhost:{port}", ca_file=authority))
    with pytest.raises(InputError, match="not trusted"):
        check(MqttOptions(url=f"mqtts://{USER}@localhost:{port}", ca_file=broker.certificate))


@pytest.mark.parametrize(
    ("url", "trusted", "told"),
    [
        ("mqtt://127.0.0.1:{port}", False, "refuses anonymous users.*mqtt://USER@HOST"),
        ("mqtts://robot@127.0.0.1:{tls_port}", False, "not trusted.*ca_file"),
        ("mqtts://robot@localhost:{tls_port}", True, "not trusted.*host name"),
        ("mqtts://robot@127.0.0.1:{port}", True, "does not speak TLS"),
        ("mqtt://robot@127.0.0.1:{tls_port}", False, "wants TLS"),
        ("mqtts://robot@127.0.0.1:{mutual_port}", True, "client certificate"),
        ("mqtt://robot@127.0.0.1:{port}", True, "use mqtts://"),
        ("robot:hunter2@127.0.0.1:{port}", False, "write the URL as mqtt://HOST:PORT"),
        ("mqtt://robot:hunter2", False, "write the URL as mqtt://HOST:PORT"),
        ("mqtt://127.0.0.1:{port}/a/+", False, "cannot hold"),
    ],
)
def test_mistakes_are_named(broker, url, trusted, told):
    options = MqttOptions(
        url=url.format(**vars(broker)), ca_file=broker.certificate if trusted else None
    )
    with pytest.raises(InputError, match=told) as refused:
        check(options)
    assert "hunter2" not in str(refused.value)


def test_the_cameras_password_is_not_sent_to_the_broker(monkeypatch):
    monkeypatch.setenv("CONTOURFLOW_PASSWORD", "of the camera")
    assert broker_of(MqttOptions(url="mqtt://robot@127.0.0.1")).password is None


def test_wait_starts_without_a_broker_but_not_with_a_wrong_password(broker):
    check(MqttOptions(url=f"mqtt://127.0.0.1:{free_port()}", wait=True))
    with pytest.raises(InputError, match="password"):
        check(MqttOptions(url=f"mqtt://robot:wrong@127.0.0.1:{broker.port}", wait=True))


def test_the_command_names_the_cause_and_the_remedy(tmp_path, broker):
    def told(url, **more):
        return refusal(tmp_path, "clip.mp4", "--mqtt", url, **more)

    wrong = told(broker.url, env=os.environ | {PASSWORD_VARIABLE: "hunter2"})
    assert "password" in wrong and PASSWORD_VARIABLE in wrong and "hunter2" not in wrong
    unreachable = told(f"mqtt://127.0.0.1:{free_port()}")
    assert "Connection refused" in unreachable and "check the host and port" in unreachable
    assert 'pip install ".[mqtt]"' in told(broker.url, without="paho")
