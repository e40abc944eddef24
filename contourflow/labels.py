"""How class names are compared, and the groups of classes that a user may name."""

import re

ALL_CLASSES = "all"
VEHICLE = "vehicle"

# What data sets call cars, vans, trucks, buses and motorcycles. A word may come before it, as in
# "school bus" and DOTA's "small-vehicle".
_VEHICLE = re.compile(
    r"(?!(non|not|no|toy|cable|train|rail|hand)\b)(.*[ ./-])?"
    r"(vehicle|car|auto(mobile)?|sedan|hatchback|suv|jeep|taxi|limousine|(mini)?van|ambulance"
    r"|truck|lorry|pick-?up|(mini)?bus(es)?|coach|motor ?(cycle|bike)|moped)s?"
    r"|motor"  # VisDrone's and BDD100K's motorcycle.
)


def folded_label(name: str) -> str:
    return name.strip().casefold().replace("_", " ")


def label_matches(label: str | None, wanted: str) -> bool:
    """Whether an object with this label is of the class, or the group, that a user named."""
    label, wanted = folded_label(label or ""), folded_label(wanted)
    return wanted in (label, ALL_CLASSES) or (wanted == VEHICLE and bool(_VEHICLE.fullmatch(label)))
