"""How long objects stayed in each zone."""

from collections import defaultdict

from contourflow.io.output.reader import StoredEvent


class Stays:
    """`seconds` holds the finished stays, by zone and then by label."""

    def __init__(self) -> None:
        self.seconds: dict[str, dict[str | None, list[float]]] = defaultdict(dict)
        self._entered: dict[tuple[str, int, str | None], float] = {}

    def add(self, event: StoredEvent, elapsed: float) -> None:
        if event.type == "enter":
            self._entered[event.place, event.id, event.label] = elapsed
            self.seconds[event.place].setdefault(event.label, [])
        elif event.type == "leave":
            entered = self._entered.pop((event.place, event.id, event.label), None)
            # Events of release 0.1 do not state the stay.
            seconds = event.seconds
            if seconds is None and entered is not None:
                seconds = max(elapsed - entered, 0)
            if seconds is not None:
                self.seconds[event.place].setdefault(event.label, []).append(seconds)

    def unfinished(self, zone: str, label: str | None) -> int:
        return sum(key[::2] == (zone, label) for key in self._entered)
