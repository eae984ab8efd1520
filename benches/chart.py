"""Draws docs/performance.svg from the table of results in docs/performance.md. It needs matplotlib."""

from math import ceil, floor, log2
from pathlib import Path

import matplotlib.pyplot as plt

DOCS = Path(__file__).parent.parent / "docs"


def ratio(cell: str) -> float:
    return float(cell.strip("*×"))


def results() -> dict[str, tuple[float, float]]:
    """Each workload's ratios on one thread and on two. Where it has two spellings, the last is shown."""
    section = (DOCS / "performance.md").read_text(encoding="utf-8").split("## Results")[1]
    table = section[section.index("| Workload |") :].split("\n\n")[0]
    rows = [[cell.strip() for cell in line.split("|")[1:-1]] for line in table.splitlines()[2:]]
    return {row[0].split(" by ")[0]: (ratio(row[3]), ratio(row[6])) for row in rows}


def draw() -> None:
    names, ratios = zip(*reversed(results().items()))
    one, two = zip(*ratios)
    plt.rcParams.update({"svg.fonttype": "none", "svg.hashsalt": "tensor", "font.size": 9})
    figure, axes = plt.subplots(figsize=(7, 0.22 * len(names) + 1), layout="constrained")
    axes.scatter(one, names, color="#1565c0", label="one thread")
    axes.scatter(two, names, marker="D", s=16, color="#ef6c00", label="two threads")
    axes.axvline(1, color="0.6", linewidth=0.8, zorder=0)
    ticks = [2**power for power in range(floor(log2(min(one + two))), ceil(log2(max(one + two))) + 1)]
    axes.set(xscale="log", xlabel="Times as fast as the fastest peer", ymargin=0.02)
    axes.set_xticks(ticks, [f"{tick:g}×" for tick in ticks])
    axes.minorticks_off()
    axes.grid(axis="y", color="0.92")
    axes.set_axisbelow(True)
    figure.legend(loc="outside upper center", ncols=2, frameon=False)
    figure.savefig(DOCS / "performance.svg", metadata={"Date": None, "Creator": None})


if __name__ == "__main__":
    draw()
