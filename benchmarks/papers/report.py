"""Writes findings: a table, their numbers, and AR curves like the paper's figures."""

import json
import math
import re
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

from benchmarks.papers.trials import Finding

PLOTS_A_ROW = 4
HEADER = (
    "| claim | footage | measure | the paper's method | against | reproduced |\n" + "|---" * 6 + "|"
)


def table_row(finding: Finding) -> str:
    own, *rivals = (f"{name} {figure:.3f}" for name, figure in finding.figures.items())
    verdict = "yes" if finding.reproduced else "**no**"
    cells = finding.claim, finding.footage, finding.measure, own, "; ".join(rivals), verdict
    return f"| {' | '.join(cells)} |"


def write_results(findings: Sequence[Finding], out: Path) -> None:
    (out / "results.md").write_text("\n".join([HEADER, *map(table_row, findings), ""]), "utf-8")
    records = [
        vars(finding)
        | {
            "curves": {
                clip: {
                    method: {"J": each.J.mean(), "AR": np.nanmean(each.AR)}
                    for method, each in by_method.items()
                }
                for clip, by_method in finding.curves.items()
            }
        }
        for finding in findings
    ]
    (out / "results.json").write_text(
        json.dumps(records, indent=1, default=np.generic.item), "utf-8"
    )


def draw_curves(finding: Finding, out: Path) -> None:
    if not finding.curves:
        return
    columns = min(len(finding.curves), PLOTS_A_ROW)
    rows = math.ceil(len(finding.curves) / columns)
    figure = Figure(figsize=(max(4 * columns, 7), 2.8 * rows + 0.9), layout="constrained")
    for position, (clip, by_method) in enumerate(finding.curves.items(), 1):
        axes = figure.add_subplot(rows, columns, position)
        for method, curves in by_method.items():
            axes.plot(np.arange(len(curves.AR)) + 1, curves.AR.clip(-1), label=method, lw=1.2)
        lowest = min(np.nanmin(each.AR, initial=0) for each in by_method.values())
        axes.set(xlabel="frame", ylabel="common area rate", ylim=(max(lowest, -1) - 0.02, 1))
        axes.set_title(clip, parse_math=False)
    figure.suptitle(f"{finding.claim}\n{finding.footage}")
    figure.legend(*axes.get_legend_handles_labels(), loc="outside lower center", ncols=4)
    name = re.sub(r"\W+", "-", f"{finding.claim} {finding.footage}".lower()).strip("-")
    figure.savefig(out / f"{name}.png", dpi=100)
