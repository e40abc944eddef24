"""One order of the control channel, and the plain data that the journal keeps of it."""

from dataclasses import dataclass

from contourflow.algorithms.outline import Outline
from contourflow.algorithms.window import Window
from contourflow.nodes.ports import Command, Remove, Start
from contourflow.transports.codec import Body


@dataclass(frozen=True, slots=True, eq=False)
class Order:
    number: int  # From 1.
    after: int  # It applies to the frame after this one.
    size: tuple[int, int]
    command: Command | None = None
    places: dict | None = None

    def stored(self) -> Body:
        """A stored format: its keys keep their names."""
        return {
            "number": self.number,
            "after": self.after,
            "size": self.size,
            "command": self.command and _stored_command(self.command),
            "places": self.places,
        }

    @staticmethod
    def of(body: Body) -> "Order":
        command = body["command"] and _command(body["command"])
        return Order(body["number"], body["after"], tuple(body["size"]), command, body["places"])


def _stored_command(command: Command) -> Body:
    if isinstance(command, Remove):
        return {"remove": command.id}
    outline = None
    if command.outline is not None:
        window = command.outline.window
        outline = {"grid": [window.x, window.y, window.cell_px], "phi": command.outline.phi}
    shapes = {"box": command.box, "polygon": command.polygon, "point": command.point}
    return {"start": command.id, "outline": outline} | shapes


def _command(body: Body) -> Command:
    if "remove" in body:
        return Remove(body["remove"])
    outline = None
    if body["outline"] is not None:
        (x, y, side), phi = body["outline"]["grid"], body["outline"]["phi"]
        outline = Outline(Window(x, y, side, phi.shape[1], phi.shape[0]), phi)
    box, point = (body[key] and tuple(body[key]) for key in ("box", "point"))
    return Start(body["start"], outline=outline, box=box, polygon=body["polygon"], point=point)
