"""Times the layers beside stock Burn, a plain copy, PyTorch and ONNX Runtime.

It checks that all give the same bytes, and rewrites the table in docs/performance.md and
the chart beside it. It needs cargo, and: pip install torch onnxruntime onnx matplotlib
"""

import argparse
import json
import os
import re
import subprocess
import tempfile
from pathlib import Path
from statistics import geometric_mean, median

import matplotlib.pyplot as plt

import peers

ROOT = Path(__file__).resolve().parent.parent
RIVALS = ["stock Burn", "PyTorch", "ONNX Runtime"]
COLUMNS = ["floor", "ours", *RIVALS]

Times = dict[str, float]


def measure_round(groups: str, folder: Path) -> dict[str, Times]:
    """Each workload's median microseconds, by contender."""
    command = ["cargo", "bench", "--bench", "layers", "--", f"^({groups})/"]
    settings = {"SHAPE_LAYERS_EXPORT": str(folder), "BURN_DEVICE": "flex"}
    subprocess.run(command, cwd=ROOT, env=os.environ | settings, check=True)
    rows = {}
    for name, medians in json.loads((folder / "medians.json").read_text()):
        stem = folder / name.replace("/", "-")
        workload = json.loads(stem.with_suffix(".json").read_text())
        rows[name] = dict(medians)
        rows[name]["stock Burn"] = rows[name].pop("stock")
        rows[name] |= peers.measure(workload, stem.with_suffix(".bin").read_bytes())
    return rows


def lead(times: Times) -> float:
    return min(times[rival] for rival in RIVALS) / times["ours"]


def table(rows: dict[str, Times]) -> str:
    lines = [
        f"| Workload | {' | '.join(COLUMNS)} | ours / floor | fastest rival / ours |",
        "|---|" + "--:|" * (len(COLUMNS) + 2),
    ]
    for name, times in rows.items():
        cells = " | ".join(f"{times[column]:,.0f}" for column in COLUMNS)
        ratios = f"{times['ours'] / times['floor']:.2f} | {lead(times):.2f}"
        lines.append(f"| `{name}` | {cells} | {ratios} |")

    def mean(column: str) -> float:
        return geometric_mean(times[column] / times["ours"] for times in rows.values())

    means = ", ".join(f"{mean(rival):.1f}× {rival}" for rival in RIVALS)
    best = geometric_mean(map(lead, rows.values()))
    summary = (
        f"In the geometric mean, ours takes {1 / mean('floor'):.2f}× the floor's time. Its speed is\n"
        f"{means}, and {best:.1f}× the fastest of them on each row."
    )
    method = f"Microseconds, on {os.cpu_count()} cores, with {peers.VERSIONS}."
    return "\n".join([method, "", *lines, "", summary])


def chart(rows: dict[str, Times], file: Path) -> None:
    colours = {
        "ours": "#d9480f",
        "stock Burn": "#adb5bd",
        "PyTorch": "#4c6ef5",
        "ONNX Runtime": "#38a88a",
    }
    figure, axes = plt.subplots(figsize=(10, 3.8), layout="constrained")
    for at, (contender, colour) in enumerate(colours.items()):
        places = [row + 0.2 * (at - 1.5) for row in range(len(rows))]
        speeds = [times["floor"] / times[contender] for times in rows.values()]
        label = "burn-shape-layers" if contender == "ours" else contender
        axes.bar(places, speeds, width=0.19, color=colour, label=label)
    axes.axhline(1, color="black", linestyle="--", linewidth=0.8, label="memcpy")
    axes.set_xticks(range(len(rows)), [name.split("/")[1].replace("_", "\n") for name in rows])
    axes.set_ylabel("speed relative to memcpy\n(higher is better)")
    axes.spines[["top", "right"]].set_visible(False)
    figure.legend(loc="outside upper center", ncols=5, frameon=False)
    figure.savefig(file, dpi=100)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=3, help="the median round counts")
    parser.add_argument(
        "--other-shapes", action="store_true", help="only print a table, of odd sizes"
    )
    options = parser.parse_args()
    groups = "other_block|other_shuffle" if options.other_shapes else "block|shuffle"
    with tempfile.TemporaryDirectory() as folder:
        rounds = [measure_round(groups, Path(folder)) for _ in range(max(options.rounds, 1))]
    rows = {
        name: {column: median(each[name][column] for each in rounds) for column in COLUMNS}
        for name in rounds[0]
    }
    print(table(rows))
    if not options.other_shapes:
        page = ROOT / "docs" / "performance.md"
        marked = r"(?s)(?<=<!-- compare.py -->\n).*(?=\n<!-- end -->)"
        page.write_text(re.sub(marked, table(rows), page.read_text("utf-8")), "utf-8")
        chart(rows, ROOT / "docs" / "pictures" / "performance.png")


if __name__ == "__main__":
    main()
