"""The same totals in each form, with names and labels that must stay text."""

import json
from types import SimpleNamespace

import jinja2
from prometheus_client import CollectorRegistry, generate_latest
from prometheus_client.parser import text_string_to_metric_families

from contourflow.integrations import metrics
from contourflow.integrations.mqtt.discovery import Discovery
from contourflow.integrations.mqtt.topics import ObjectsState, Topics, totals_messages
from contourflow.zones import Line, Totals, Zone
from contourflow.zones.totals import captions, printable
from tests.support.people import person, record

NAME, LABEL, WAY = "a/#{{ 7 }}", 'b+"}}\n\x1b[2J', "{% in %}"


def table():
    totals = Totals()
    for at, label in enumerate([LABEL, LABEL, None]):
        common = {"id": at, "label": label, "time": 0}
        totals.add(common | {"type": "enter", "zone": NAME})
        totals.add(common | {"type": "cross", "line": NAME, "to": "right"})
    totals.add({"type": "leave", "zone": NAME, "id": 0, "label": LABEL, "time": 1})
    zone = Zone(name=NAME, polygon=[0, 0, 9, 0, 9, 9])
    return totals.table([zone], [Line(name=NAME, points=[0, 0, 9, 9], directions={"right": WAY})])


def test_home_assistant_gets_counts_by_label():
    topics = Topics("contourflow", "main")
    states = {each.topic: json.loads(each.payload) for each in totals_messages(topics, table())}
    configs = [json.loads(m.payload) for m in Discovery("ha", topics).messages(table(), True)]

    shown = {
        each["name"]: jinja2.Template(each["value_template"]).render(value_json=state)
        for each in configs
        if (state := states.get(each.get("state_topic")))
    }
    assert shown.items() >= {
        (f"{NAME} objects", "2"),
        (f"{NAME} entries", "3"),
        (f"{NAME} {LABEL} objects", "1"),
        (f"{NAME} {LABEL} entries", "2"),
        (f"{NAME} {WAY}", "3"),
        (f"{NAME} {LABEL} {WAY}", "2"),
    }
    assert len({each["unique_id"] for each in configs}) == len(configs)
    assert all(topic.isprintable() and not {"+", "#"} & set(topic) for topic in states)


def test_home_assistant_does_not_announce_what_was_parked():
    configs = Discovery("ha", Topics("contourflow", "main")).messages(table(), True)
    (config,) = (json.loads(each.payload) for each in configs if "/Event_" in each.topic)

    def announced(**event):
        text = jinja2.Template(config["value_template"]).render(value_json=event)
        assert json.loads(text)["event_type"] in config["event_types"]
        return json.loads(text)["event_type"]

    assert announced(type="enter", stationary=True) == "present"
    assert announced(type="enter", stationary=False) == announced(type="enter") == "enter"
    assert announced(type="stay", stationary=True) == "stay"


def test_objects_that_count_are_probably_real_and_may_be_hidden():
    objects = [
        person(1, (99, 200), "car") | {"stationary": True, "identity": 0.7},
        person(2, None, "car") | {"hidden": True},
        person(3, None, "car"),
        person(4, (99, 200), "dog") | {"score": 0.4},
        person(5, (99, 200)),
    ]
    state = ObjectsState(Topics("contourflow", "main"))
    content, cars = (json.loads(each.payload) for each in state.follow(record(0, objects)))

    assert cars == {"count": 2, "ids": [1, 2]}
    assert (content["count"], content["moving"], content["labels"]) == (3, 1, {"car": 2})
    assert content["objects"][0].items() >= {("stationary", True), ("identity", 0.7)}
    objects[0]["stationary"] = False
    assert json.loads(state.follow(record(1, objects))[0].payload)["moving"] == 2


def test_metrics_by_label_add_up_to_the_totals(monkeypatch):
    monkeypatch.setattr(metrics, "_STREAM_METRICS", [])
    client = SimpleNamespace(status=lambda: {"nodes": {}, "totals": table()})
    registry = CollectorRegistry()
    registry.register(metrics.StatusCollector({"main": client}))

    families = text_string_to_metric_families(generate_latest(registry).decode())
    values = {
        (each.name, each.labels.get("label"), each.labels.get("direction")): each.value
        for family in families
        for each in family.samples
    }
    assert values.items() >= {
        (("contourflow_zone_objects", LABEL, None), 1),
        (("contourflow_zone_objects", "", None), 1),
        (("contourflow_line_crossings_total", LABEL, WAY), 2),
        (("contourflow_line_crossings_total", "", WAY), 1),
    }


def test_the_terminal_and_the_overlay_get_plain_text():
    assert captions(table()) == [f"{NAME}: 2 inside, 3 entered", f"{NAME}: left 0, {WAY} 3"]
    assert printable(LABEL) == 'b+"}}??[2J'
