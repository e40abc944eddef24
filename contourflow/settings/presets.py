"""Presets: named changes to the default settings."""

PRESETS: dict[str, dict[str, object]] = {
    "default": {},
    "accurate": {"levelset.force": "deep"},
    "hu2013": {
        "levelset.force": "mixture",
        "shape.output": "whole",
        "shape.trim": True,
        "shape.every": 1,
        "auto.finder": "rectangles",
        "auto.background": False,
    },
    "damlsm": {"levelset.force": "patch", "motion.search": "none", "shape.prior": "none"},
}
