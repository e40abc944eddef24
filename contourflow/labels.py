"""How class names are compared."""


def folded_label(name: str) -> str:
    return name.strip().casefold().replace("_", " ")
