import pytest

from contourflow.errors import InputError
from contourflow.viewer.zone_edits import check_zone

SQUARE, ENDS = [0, 0, 9, 0, 9, 9, 0, 9], [0, 0, 9, 9]


@pytest.mark.parametrize(
    ("kind", "table", "message"),
    [
        ("lines", {"name": "", "points": ENDS}, "Give the line a name."),
        ("lines", {"name": "a", "points": [1, 1, 1, 1]}, "The line needs two different ends."),
        ("zones", {"name": "a", "polygon": [0, 0, 4, 4, 9, 9]}, "The zone encloses no area."),
        (
            "ignore",
            {"polygon": [0, 0, 9, 9, 9, 0, 0, 9]},
            "The region crosses itself; put the corners in order around the zone.",
        ),
        (
            "zones",
            {"name": "a" * 201, "polygon": SQUARE},
            "The zone's name should have at most 200 characters.",
        ),
        (
            "zones",
            {"name": "a", "polygon": SQUARE, "min_seconds": -1},
            "The zone's min seconds should be greater than or equal to 0.",
        ),
        (
            "zones",
            {"name": "cafe\u0301", "polygon": SQUARE},
            "Another zone is called “café”. Choose another name.",
        ),
    ],
)
def test_a_mistake_is_told_in_a_sentence(kind, table, message):
    with pytest.raises(InputError) as refusal:
        check_zone(kind, table, [{"name": "café"}])
    assert str(refusal.value) == message
