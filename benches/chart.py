"""Draws docs/performance.svg from the table of results in docs/performance.md. It needs matplotlib."""

from pathlib import Path

import matplotlib.pyplot as plt

DOCS = Path(__file__).parent.parent / "docs"


def ratio(cell: str) -> float:
    return float(cell.strip("*×"))


def results() -> list[tuple[str, float, float, float]]:
    """Each workload's name, its ratios on one thread and on two, and its target. Products are shown at one size."""
    section = (DOCS / "performance.md").read_text(encoding="utf-8").split("## Results")[1].split("\n## ")[0]
    rows = [[cell.strip() for cell in line.split("|")[1:-1]] for line in section.splitlines() if line.endswith("× |")]
    repeats = ("by `matmul`", "/64 ", "/256 ", "/2048 ")
    return [
        (row[0].split(" by ")[0], ratio(row[3]), ratio(row[6]), ratio(row[7]))
        for row in rows
        if not any(part in row[0] for part in repeats)
    ]


def draw() -> None:
    names, one, two, targets = zip(*reversed(results()))
    plt.rcParams.update({"svg.fonttype": "none", "svg.hashsalt": "tensor", "font.size": 9})
    figure, axes = plt.subplots(figsize=(7, 0.22 * len(names) + 1), layout="constrained")
    axes.scatter(targets, names, marker="|", s=120, color="0.3", label="target")
    axes.scatter(one, names, color="#1565c0", label="one thread")
    axes.scatter(two, names, marker="D", s=16, color="#ef6c00", label="two threads")
    axes.axvline(1, color="0.6", linewidth=0.8, zorder=0)
    ticks = [0.5, 1, 2, 4, 8, 16, 32]
    axes.set(xscale="log", xlabel="Times as fast as the fastest peer", ymargin=0.02)
    axes.set_xticks(ticks, [f"{tick:g}×" for tick in ticks])
    axes.minorticks_off()
    axes.grid(axis="y", color="0.92")
    axes.set_axisbelow(True)
    figure.legend(loc="outside upper center", ncols=3, frameon=False)
    figure.savefig(DOCS / "performance.svg", metadata={"Date": None, "Creator": None})


if __name__ == "__main__":
    draw()
