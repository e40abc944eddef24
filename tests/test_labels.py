import pytest

from contourflow.labels import label_matches
from contourflow.models.detection.classes import COCO_CLASSES


def test_cocos_vehicles():
    vehicles = [name for name in COCO_CLASSES if label_matches(name, "Vehicle")]

    assert vehicles == ["car", "motorcycle", "bus", "truck"]


@pytest.mark.parametrize(
    "label",
    ["Van", "motorbike", "motor", "lorry", "Pickup_Truck", "small-vehicle", "buses", "vehicle.car"],
)
def test_other_data_sets_vehicles(label):
    assert label_matches(label, "vehicle")
    assert not label_matches(label, "car")


@pytest.mark.parametrize("label", [None, "2", "car plate", "non-vehicle", "cable car", "scar"])
def test_what_is_no_vehicle(label):
    assert not label_matches(label, "vehicle")
    assert label_matches(label, "all")


def test_case_and_underscores_do_not_matter():
    assert label_matches("traffic light", "Traffic_Light")
