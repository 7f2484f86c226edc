"""Draw docs/speed.png from the survey's rows in docs/benchmarks.md."""

import re
from pathlib import Path

from matplotlib.figure import Figure
from matplotlib.ticker import NullFormatter

_DOCS = Path(__file__).parent.parent / "docs"
_FAMILIES = "RandomForest", "ExtraTrees", "BoostedTrees, depth 6", "BoostedTrees, 63 leaves"
_STEPS = "Fit", "Predict 20,000 rows", "Predict one row"
_TICKS = 1, 2, 5, 10, 20


def main() -> None:
    lines = (_DOCS / "benchmarks.md").read_text(encoding="utf-8").replace("*", "").splitlines()
    rows = [re.split(r"\s*\|\s*", line)[1:-1] for line in lines if "| NumPy |" in line]
    rows = [row for row in rows if row[0] in _FAMILIES]
    figure = Figure(figsize=(9, 2.9), layout="constrained")
    for step, axes in enumerate(figure.subplots(1, len(_STEPS), sharex=True, sharey=True)):
        for place, table in enumerate(dict.fromkeys(row[1] for row in rows)):
            ratios = [float(row[5 + step]) for row in rows if row[1] == table]
            heights = [index + 0.11 * (place - 2) for index in range(len(_FAMILIES))]
            axes.plot(ratios, heights, "os^Dv"[place], markersize=5, label=table if step == 0 else None)
        axes.axvline(1, color="grey")
        axes.set(title=_STEPS[step], xscale="log", ylim=(len(_FAMILIES) - 0.5, -0.5))
        axes.set_xticks(_TICKS, [f"{tick}×" for tick in _TICKS])
        axes.set_yticks(range(len(_FAMILIES)), _FAMILIES)
        axes.xaxis.set_minor_formatter(NullFormatter())
        axes.grid(axis="x", alpha=0.3)
    figure.supxlabel("Times as fast as the fastest peer, on two CPU cores", fontsize="medium")
    figure.legend(title="Table", loc="outside right center", frameon=False)
    figure.savefig(_DOCS / "speed.png", dpi=110)


if __name__ == "__main__":
    main()
