"""How class names are compared."""

ALL_CLASSES = "all"


def folded_label(name: str) -> str:
    return name.strip().casefold().replace("_", " ")
