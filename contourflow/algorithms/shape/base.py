"""The interface between the shape stage and its priors. Shapes lie on the canonical grid."""

from abc import ABC, abstractmethod
from typing import Generic, TypeVar

from contourflow.algorithms.arrays import FloatMap
from contourflow.algorithms.shape.training import ShapeModel

Model = TypeVar("Model")


class ShapePrior(ABC, Generic[Model]):
    """Stateless: all that it knows of an object is in a portable, immutable model."""

    @abstractmethod
    def initialise(self, shape: FloatMap, trained: ShapeModel | None) -> Model:
        """Begin from the object's first shape, and from training if there was any."""

    @abstractmethod
    def template(self, model: Model) -> FloatMap:
        """The shape to which the next outline is registered."""

    @abstractmethod
    def refine(self, model: Model, observed: FloatMap) -> FloatMap | None:
        """The observed shape, corrected; or None if it is plausible as it is."""

    @abstractmethod
    def update(self, model: Model, shape: FloatMap, at_once: bool) -> Model:
        """Learn a frame's final shape. If `at_once`, do not wait for a full batch."""
