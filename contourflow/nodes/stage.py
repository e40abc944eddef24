"""What a stage of the graph is."""

from abc import ABC, abstractmethod
from typing import Any, ClassVar, Generic, TypeVar

from contourflow.settings import Settings
from contourflow.tracking.types import Cut, Ports, StreamOptions

State = TypeVar("State")
NOTE = "note"  # An output that goes to no other stage: see `Stage.shortcut`.


class Stage(ABC, Generic[State]):
    """A pure function from (state, inputs) to (state, outputs).

    State and port values are portable (see `algorithms.portable`), hold C-contiguous arrays,
    and are never changed in place. Besides its declared inputs a stage gets `tick`, and `views`:
    a `View` for each of its cuts. The coordinator builds stages too, to ask for their cuts, so
    constructors are cheap and heavy set-up waits for `prepare`.
    """

    inputs: ClassVar[tuple[str, ...]] = ()
    optional_inputs: ClassVar[tuple[str, ...]] = ()
    outputs: ClassVar[tuple[str, ...]] = ()

    def __init__(self, settings: Settings) -> None:
        self.settings = settings

    def prepare(self) -> None:
        """Load models and compile kernels, so that no frame waits. May raise InputError."""

    def prepare_stream(self, options: StreamOptions) -> None:
        """Like `prepare`, and after it, once for each stream that this stage will serve."""

    def prepare_cuts(self, options: StreamOptions) -> None:
        """Load what `cuts` needs. It runs in a stream's coordinator, where the other two do not."""

    def shortcut(self, note: Any, inputs: Ports) -> dict[str, Any] | None:
        """What `step` would give, if it would leave its state as it is. This spares the call.

        It is asked only if the last `step` gave a `NOTE`, and gets neither state nor views.
        """
        return None

    def cuts(self, inputs: Ports) -> dict[str, Cut]:
        """The parts of the frame that `step` needs. Whole frames never travel to a stage.

        It runs in the coordinator, with the `inputs` of `step` but no state and no `views`. For
        each key that it returns, `step` gets `inputs["views"][key]`: a `View`, whose `pixels` are
        BGR and fill that `Cut`'s window.
        """
        return {}

    @abstractmethod
    def step(self, state: State | None, inputs: Ports) -> tuple[State | None, dict[str, Any]]:
        """Process one frame, and give the next state and a value for each name in `outputs`.

        `state` is what the stream's last call gave, or None at first and after it was dropped.
        """


class SlowStage(Stage[State]):
    """A stage that takes too long for every frame, such as a pretrained network.

    On a file the loop waits for each call, and its outputs enter on the same frame. On a live
    source the loop never waits: one call is in flight, and its outputs enter once, on a later
    frame. So they should carry `tick.index`, and consumers should take them as optional inputs.
    On the frame on which they enter, a consumer may name that index in `Cut.frame`.
    `cuts` and `step` find the `note` of `is_due` in `inputs[NOTE]`.
    """

    @property
    def cpu_budget(self) -> float:
        """The fraction of a core that one live stream's calls may use."""
        return 1.0

    def schedule_cuts(self, inputs: Ports) -> dict[str, Cut]:
        """Small parts of the frame that `is_due` gets as `views`."""
        return {}

    @abstractmethod
    def is_due(self, note: Any, inputs: Ports) -> bool:
        """Whether to call `step` on this frame. It runs in the coordinator, so it must be cheap.

        `note` is the `NOTE` output of the latest call, or None.
        """
