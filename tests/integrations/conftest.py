import json
import re

import jinja2
import pytest

from contourflow.integrations.mqtt.options import PASSWORD_VARIABLE
from tests.support.mqtt import PASSWORD, Mosquitto


@pytest.fixture
def broker(tmp_path, monkeypatch):
    monkeypatch.setenv(PASSWORD_VARIABLE, PASSWORD)
    mosquitto = Mosquitto(tmp_path)
    yield mosquitto
    mosquitto.kill()


def entities(listener):
    """What Home Assistant would show, by name."""
    shown, latest = {}, listener.latest()
    for topic in filter(re.compile("homeassistant/").match, latest):
        assert re.fullmatch(r"homeassistant/\w+/[\w-]+/[\w-]+/config", topic, re.ASCII)
        config = json.loads(latest[topic])
        assert config["availability_topic"].endswith("/availability")
        if "image_topic" in config:
            shown[config["name"]] = latest.get(config["image_topic"])
        elif state := listener.state(config["state_topic"]):
            shown[config["name"]] = jinja2.Template(config["value_template"]).render(
                value_json=state
            )
    return shown
