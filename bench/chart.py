"""The README's chart: RoIAlign's time on each workload, beside the peers."""

from pathlib import Path

import matplotlib as mpl
from matplotlib.figure import Figure

from bench.table import Table, figure

OURS = {"NHWC": "roikit, channels-last", "NCHW": "roikit, NCHW"}
PEERS = {
    "OpenVINO node": "OpenVINO, best layout",
    "MNN": "MNN, NCHW",
    "ONNX Runtime": "ONNX Runtime, NCHW",
    "torchvision": "torchvision, NCHW",
}
COLOURS = {"NHWC": "#0b5fa5", "NCHW": "#5ba3dc"}
GREY = "#b4b9bf"
PANELS_ACROSS = 4


def draw(table: Table, path: Path) -> None:
    down = -(-(len(table.rows) + 1) // PANELS_ACROSS)
    page = Figure(figsize=(10, 0.4 + 1.85 * down), layout="constrained")
    panels = list(page.subplots(down, PANELS_ACROSS, squeeze=False).flat)
    labels = {
        column: label
        for column, label in (OURS | PEERS).items()
        if any(column in row for row in table.rows.values())
    }
    for number, (panel, (name, row)) in enumerate(zip(panels, table.rows.items(), strict=False)):
        times = [1e3 * row.get(column, 0) for column in labels]
        colours = [COLOURS.get(column, GREY) for column in labels]
        bars = panel.barh(list(labels.values()), times, color=colours)
        panel.bar_label(bars, [figure(time) if time else "" for time in times], padding=3, size=9)
        panel.set_title(name, loc="left", size=10, weight="bold")
        panel.set(xticks=[], xlim=(0, 1.25 * max(times)))
        panel.invert_yaxis()
        panel.tick_params(left=False, labelleft=number % PANELS_ACROSS == 0, labelsize=9)
        panel.spines[["top", "right", "bottom"]].set_visible(False)
    for panel in panels[len(table.rows) :]:
        panel.set_axis_off()
    caption = table.machine.replace("), ", ")\n") + "\nfloat32, into an existing output"
    panels[-1].text(0, 0.5, caption, size=9, va="center", color="#444444")
    page.suptitle("RoIAlign, milliseconds a call (shorter is better)", x=0.01, ha="left", size=12)
    path.parent.mkdir(exist_ok=True)
    with mpl.rc_context({"svg.hashsalt": "roikit"}):  # the same results give the same file
        page.savefig(path, metadata={"Date": None})
