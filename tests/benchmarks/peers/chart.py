"""Draws the panels that it reads as JSON. Its greys and blue read on both light and dark pages."""

import json
import sys

import matplotlib
from matplotlib.figure import Figure

INK, PEER, OURS = "#767d86", "#9aa1a9", "#2f81f7"
STYLE = {
    "font.family": "sans-serif",
    "font.sans-serif": ["Arial", "Helvetica", "DejaVu Sans"],
    "font.size": 9,
    "svg.fonttype": "none",
    "svg.hashsalt": "thena",  # The same figures give the same file.
    "text.color": INK,
    "ytick.labelcolor": INK,
}


def draw(panels, path):
    figure = Figure(figsize=(9, 4.4), layout="constrained")
    for number, (title, bars) in enumerate(panels.items(), 1):
        names, values, labels = zip(*bars, strict=True)
        axes = figure.add_subplot(2, 3, number, frameon=False, xticks=[])
        colours = [OURS if name.startswith("Thena") else PEER for name in names]
        axes.bar_label(axes.barh(names, values, height=0.7, color=colours), labels, padding=3)
        axes.set_title(title, fontsize=9, fontweight="bold", loc="right")
        axes.set_xlim(0, max(values) * 1.25)
        axes.tick_params(length=0)
        axes.invert_yaxis()
    figure.text(0.85, 0.25, "Shorter is better.", ha="center")
    figure.savefig(path, transparent=True, metadata={"Date": None, "Creator": None})


if __name__ == "__main__":
    with matplotlib.rc_context(STYLE):
        draw(json.load(sys.stdin), json.loads(sys.argv[1]))
