"""The bridge's side of a running graph, in threads of its own so that no callback waits."""

import queue
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from contourflow.client import Client, Record, Unavailable
from contourflow.errors import InputError

_RETRY_S = 0.2
_SIZE_AGE_S = 1.0
_MAX_COMMANDS = 256


class GraphLink:
    """`connect` may fail while the graph is not running. The link follows run after run."""

    def __init__(
        self,
        connect: Callable[[], Client],
        on_record: Callable[[Record], None],
        warn: Callable[[str], Any],
    ) -> None:
        self._connect, self._on_record, self._warn = connect, on_record, warn
        self._commands: queue.Queue[Callable[[Client], Any]] = queue.Queue(_MAX_COMMANDS)
        self._closed = threading.Event()
        self._client: Client | None = None
        self._size: list[int] | None = None
        self._size_due = 0.0
        self._reader = threading.Thread(target=self._read, daemon=True)
        self._reader.start()
        threading.Thread(target=self._run_commands, daemon=True).start()

    def submit(self, command: Callable[[Client], Any]) -> None:
        """Commands that come before the graph has a frame wait for one."""
        try:
            self._commands.put_nowait(command)
        except queue.Full:
            self._warn(
                f"{_MAX_COMMANDS} commands wait for the tracker already; this one is dropped"
            )

    def frame_size(self) -> list[int] | None:
        """Width and height as the graph last saw them."""
        client = self._client
        if client and (self._size is None or time.monotonic() >= self._size_due):
            with suppress(Unavailable, InputError):
                self._size = client.status()["size"]
            self._size_due = time.monotonic() + _SIZE_AGE_S
        return self._size

    def close(self) -> None:
        self._closed.set()
        if client := self._client:
            client.close()
        self._reader.join(1)

    def _read(self) -> None:
        while not self._closed.wait(_RETRY_S):
            try:
                self._client = self._connect()
                for record in self._client.records():
                    self._on_record(record)
            except InputError as error:
                self._warn(f"waiting for the tracker: {error}")
            self._client = self._size = None

    def _run_commands(self) -> None:
        while True:
            command = self._commands.get()
            while not (self.frame_size() and (client := self._client)):
                if self._closed.wait(_RETRY_S):
                    return
            try:
                command(client)
            except (InputError, Unavailable) as error:
                self._warn(f"the command is refused: {error}")
