"""The `[mqtt]` service: each stream's records, events and state, published to a broker."""

from contourflow.integrations.mqtt.options import Options
from contourflow.integrations.mqtt.service import check, serve

__all__ = ["Options", "check", "serve"]
