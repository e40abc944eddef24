"""What SAM remembers of one object. It is immutable, and its size is bounded."""

from dataclasses import replace

from contourflow.algorithms.arrays import Array
from contourflow.algorithms.portable import portable

MAX_RECENT = 1  # More cost time, and gain nothing on keyframes.
MAX_POINTERS = 15


@portable
class MemoryEntry:
    """One image and the object's mask on it."""

    features: Array  # float16, rows × columns × 64, at stride 16.
    pointer: Array  # float32, 256: a summary of the object.


@portable
class SamMemory:
    first: MemoryEntry  # From the user's prompt. It is never dropped.
    recent: tuple[Array, ...] = ()  # The features of later entries, newest first.
    pointers: tuple[Array, ...] = ()  # Likewise.

    def with_entry(self, entry: MemoryEntry) -> "SamMemory":
        return replace(
            self,
            recent=(entry.features, *self.recent)[:MAX_RECENT],
            pointers=(entry.pointer, *self.pointers)[:MAX_POINTERS],
        )
