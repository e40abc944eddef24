"""Alerts, against Mosquitto and an HTTP server."""

import base64
import json
import shutil
import signal
import ssl
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

from contourflow.client import Client
from contourflow.errors import InputError
from contourflow.integrations import webhook
from contourflow.integrations.alerts import Alerts
from contourflow.integrations.mqtt.discovery import Discovery
from contourflow.integrations.mqtt.options import MqttOptions, broker_of
from contourflow.integrations.mqtt.publisher import withdraw_removed
from contourflow.integrations.mqtt.topics import Topics
from contourflow.io.export.counts import Counts
from contourflow.io.live.sender import FrameSender
from contourflow.io.output.alert_log import AlertLog
from contourflow.io.output.layout import OutputSpec
from contourflow.io.output.reader import ResultFolder
from contourflow.pipeline.launch import make_launch
from contourflow.pipeline.launch.processes import make_socket_folder
from contourflow.zones.summaries import Summaries
from tests.integrations.conftest import entities
from tests.support import people
from tests.support.footage import Pusher
from tests.support.launch import start
from tests.support.mqtt import make_certificate
from tests.support.processes import until
from tests.support.street import BAY, CAR, street


@pytest.fixture
def server():
    """It answers with each of its `statuses` once, and then with 200."""

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            content = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            status = listening.statuses.pop(0) if listening.statuses else 200
            listening.requests.append((status, self.path, self.headers, content))
            self.send_response(status)
            self.send_header("Location", "/elsewhere")
            self.end_headers()

        def log_message(self, *_):
            pass

    with HTTPServer(("127.0.0.1", 0), Handler) as listening:
        listening.statuses, listening.requests = [], []
        listening.address = f"127.0.0.1:{listening.server_port}"
        listening.start = threading.Thread(target=listening.serve_forever, args=[0.01]).start
        listening.taken = lambda: [each[3] for each in listening.requests if each[0] == 200]
        yield listening
        listening.shutdown()


def test_a_feed_tells_of_its_objects_through_failures_and_keeps_its_secrets(
    tmp_path, broker, server, monkeypatch
):
    monkeypatch.setenv("HOOK_KEY", "s3cret-header")
    source, base = f"zmq+ipc://{tmp_path}/f", "contourflow/yard"
    hook = {"url": f"http://{server.address}/s3cret-path?k=s3cret-query"}
    tables = {
        "mqtt": {"url": broker.url, "tracks": False},
        "webhook": hook | {"headers": {"Authorization": "Bearer ${HOOK_KEY}"}},
        "view": {"port": 0, "token": "s3cret-of-the-page"},
    }
    listener, image = broker.listen(), street(cars=[CAR])
    server.statuses += [503, 401]
    server.start()

    def types(alerts):
        return [(each["type"], each["id"]) for each in alerts]

    def is_read(reader):
        path = run.out / ".state/readers.json"
        return path.exists() and json.loads(path.read_text())["readers"].get(reader, -1) > 0

    with start(tmp_path, {"yard": {"source": source}}, **tables) as run:
        page = until(lambda: run.stdout.partition("The page is at ")[2]).split()[0]
        with FrameSender(source) as sender:
            push = Pusher(run, sender)
            push([image] * 2)
            client = Client(run.out, timeout=240)
            until(lambda: client.status()["frames"] == 2)
            client.add(box=CAR, label="car")
            push([image] * 3)
            until(lambda: entities(listener).get("car occupancy") == "ON")
            until(lambda: is_read("webhook") and is_read("mqtt"))
            assert run.send("webhook", signal.SIGKILL) and run.send("coordinator", signal.SIGKILL)
            until(lambda: run.nodes()["coordinator"]["restarts"])
            push([image] * 2)
            client.remove(1)
            push([image])
            until(lambda: entities(listener).get("car occupancy") == "OFF")
            until(lambda: len(server.taken()) == 2)

            # A parked object's `enter` waits for two seconds, and the run ends before that.
            client.set_zones([BAY])
            client.add(box=CAR, label="van")
            push([image] * 3)
            until(lambda: len(server.taken()) == len(listener.heard(f"{base}/alerts")) == 3)
            told = [json.dumps(client.status()), *(" ".join(p.cmdline()) for p in run.processes())]
            run.popen.terminate()
            run.finish()
        told += [run.stdout, run.stderr]

    posted = server.taken()
    assert types(posted) == [("appear", 1), ("end", 1), ("appear", 2), ("enter", 2), ("end", 2)]
    assert posted[3]["after_frame"] == posted[4]["frame"]
    assert Counts(ResultFolder(run.out), 60).totals.total() == 1 and posted[-1]["zones"] == ["bay"]
    assert {(path, headers["Authorization"]) for _, path, headers, _ in server.requests} == {
        ("/s3cret-path?k=s3cret-query", "Bearer s3cret-header")
    }
    assert posted[1]["clip"] == f"{page}clip.mp4?stream=yard&id=1" and posted[1]["label"] == "car"
    best = (run.out / posted[-1]["snapshot"]).read_bytes()
    assert all(each["image"] for each in posted) and base64.b64decode(posted[-1]["image"]) == best

    until(lambda: len(listener.heard(f"{base}/alerts")) == 4)
    published = list(map(json.loads, listener.heard(f"{base}/alerts")))
    assert [each | {"image": ""} for each in published] == [
        each | {"image": ""} for each in posted if each["type"] != "enter"
    ]
    assert entities(listener)["Latest object"] == best

    assert "status 503" in told[-1] and "takes the alerts of yard again" in told[-1]
    told += [path.read_text("latin-1") for path in run.out.rglob("*") if path.is_file()]
    assert not any("s3cret" in text for text in [*told, json.dumps(posted)])


def test_a_kill_at_any_record_loses_and_repeats_no_alert(tmp_path):
    """Object 3 is never probable, and 2 is listed only once."""
    listed = [[], [(1, 0.3)], [(1, 0.9), (3, 0.2)], [(1, 0.9), (2, 0.9)], [(1, 0.2)], [], []]
    for killed in range(len(listed) - 1):
        spec, summaries = OutputSpec(folder=tmp_path / str(killed)), Summaries()
        (spec.folder / ".state").mkdir(parents=True)
        log = AlertLog(spec, None, {})
        for index, objects in enumerate(listed):
            seen = [people.person(at, (99, 200)) | {"score": score} for at, score in objects]
            with (spec.folder / "objects.jsonl").open("a") as file:
                for each in summaries.add(people.record(index, seen), people.SIZE):
                    print(json.dumps({"reported_frame": index} | each), file=file)
            if index == killed:
                log.close()
                log = AlertLog(spec, index, summaries.going_on)
            else:
                log.add(index, summaries.going_on, {})
        alerts = [each for line in log.lines(-1) for each in json.loads(line)["alerts"]]
        log.close()
        by_object = [(a["id"], a["type"]) for a in sorted(alerts, key=lambda each: each["id"])]
        assert by_object == [(1, "appear"), (1, "end"), (2, "appear"), (2, "end")], killed


def test_a_refused_alert_holds_up_no_other_and_no_redirect_is_followed(server, monkeypatch, caplog):
    monkeypatch.setattr(webhook, "_RETRY_S", 0)
    monkeypatch.setenv("PW", "p@ss/")
    receiver = webhook.Receiver(webhook.WebhookOptions(url=f"http://me:${{PW}}@{server.address}/a"))
    server.statuses += [400] * 3 + [413, 307]
    server.start()
    for number in (1, 2):
        alert = {"type": "end", "id": number, "stream": "yard", "image": "large"}
        assert webhook._deliver(receiver, alert, Alerts(None, "yard", None))

    assert server.taken() == [alert | {"image": None}]
    assert "the `end` of object 1 of yard is left out" in caplog.text
    assert {(path, headers["Authorization"]) for _, path, headers, _ in server.requests} == {
        ("/a", f"Basic {base64.b64encode(b'me:p@ss/').decode()}")
    }


def test_https_needs_a_trusted_certificate(tmp_path, server):
    context, (certificate, key) = (
        ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER),
        make_certificate(tmp_path, "a"),
    )
    context.load_cert_chain(certificate, key)
    server.socket = context.wrap_socket(server.socket, server_side=True)
    server.start()

    def post(**more):
        return webhook.Receiver(
            webhook.WebhookOptions(url=f"https://{server.address}", **more)
        ).post({})

    assert "not trusted" in post()[1] and post(ca_file=certificate) == (200, None)


@pytest.mark.parametrize(
    ("table", "told"),
    [
        ({"url": "127.0.0.1/s3cret"}, "write the URL"),
        ({"url": "http://127.0.0.1:s3cret/"}, "write the URL"),
        ({"url": "http://127.0.0.1/s3cret and more"}, "write the URL"),
        ({"url": "http://127.0.0.1/s3cret/${NOT_SET}"}, "NOT_SET"),
        ({"url": "http://127.0.0.1", "headers": {"Key": "s3cret\nOther: 1"}}, "one line"),
    ],
)
def test_mistakes_are_named_without_the_secret(table, told):
    with pytest.raises(InputError, match=told) as refused:
        webhook.check(webhook.WebhookOptions(**table))
    assert "s3cret" not in str(refused.value)


def test_a_removed_camera_leaves_nothing_retained(tmp_path, broker):
    options, listener = MqttOptions(url=broker.url), broker.listen()
    kept = ["contourflow/a/status", "contourflow/b/of another run/status"]
    gone = ["contourflow/b/status", "contourflow/b/zones/z/snapshot", "contourflow/b/labels/car"]
    gone.append(Discovery("homeassistant", Topics("contourflow", "b")).filter.replace("+", "x"))
    for topic in kept + gone:
        listener.client.publish(topic, b"1", 1, True).wait_for_publish(60)
    for names in ("ab", "a"):
        table = {"version": 1, "out": "out"}
        launch = make_launch(table | {"streams": {n: {"source": "x"} for n in names}}, tmp_path)
        sockets = make_socket_folder(launch)
        withdraw_removed(options, broker_of(options), launch)
    shutil.rmtree(sockets)
    until(lambda: all(b"" in listener.heard(topic) for topic in gone), 60)
    assert sorted(listener.latest()) == kept
