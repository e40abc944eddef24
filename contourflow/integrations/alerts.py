"""What MQTT and the webhook tell of a stream: its events, and its objects as they come and go.

The coordinator keeps the queue, and remembers how far each named reader has got in it.
"""

import re
import threading
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor, as_completed
from contextlib import suppress
from pathlib import Path
from urllib.parse import urlencode

from contourflow.client import Client, Record, Unavailable
from contourflow.io.output.layout import write_whole
from contourflow.pipeline.launch.model import Launch
from contourflow.pipeline.launch.processes import socket_folder

ALERT_TYPES = ("appear", "end")


class Alerts:
    def __init__(self, launch: Launch, stream: str, client: Client) -> None:
        self._launch, self.stream, self.client = launch, stream, client
        self.stopped = threading.Event()

    def pass_on(self, reader: str, deliver: Callable[[Record], bool]) -> None:
        """Until the run ends. `deliver` waits until one has arrived, or gives False on a stop."""
        try:
            for each in self.client.events(reader=reader, alerts=True):
                if self.stopped.is_set() or not deliver(each):
                    return
        finally:
            self.stopped.set()

    def image_of(self, alert: Record) -> bytes | None:
        """It waits for a coordinator that is down."""
        while alert.get("snapshot") and not self.stopped.is_set():
            with suppress(Unavailable):
                return self.client.snapshot(alert["snapshot"])
        return None

    def with_links(self, alert: Record) -> Record:
        """They never hold the page's token."""
        page, query = _page_of(self._launch), urlencode({"stream": self.stream, "id": alert["id"]})
        has_clip = page and self._launch.streams[self.stream].record_mode != "off"
        return alert | {
            "stream": self.stream,
            "clip": f"{page}/clip.mp4?{query}" if has_clip else None,
            "page": page and f"{page}/review?{query}",
        }

    def stop(self) -> None:
        self.stopped.set()
        self.client.close()


def run_all(jobs: Sequence[Callable[[], None]], stops: Sequence[Callable[[], None]]) -> None:
    """Each job in a thread. If one fails, or the process is told to end, the others are stopped."""
    with ThreadPoolExecutor(len(jobs)) as pool:
        try:
            for done in as_completed([pool.submit(job) for job in jobs]):
                done.result()
        finally:
            for stop in stops:
                stop()


def remember_page(launch: Launch, announcement: str) -> None:
    """Only the page's own process knows which port it got."""
    if address := re.search(r"https?://[^/\s]+", announcement):
        write_whole(_page_path(launch), address[0].encode())


def _page_of(launch: Launch) -> str | None:
    if launch.view is None:
        return None
    with suppress(FileNotFoundError):
        return str(launch.view.get("url") or _page_path(launch).read_text()).rstrip("/")
    return None


def _page_path(launch: Launch) -> Path:
    return socket_folder(launch) / "page.url"
