"""Measures one part of docs/performance.md, and rewrites its table and its chart.

All contenders must give the same bytes. It needs cargo, and:
pip install torch onnxruntime onnx matplotlib
"""

import argparse
import json
import os
import re
import subprocess
import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path
from statistics import median

import matplotlib.pyplot as plt

import peers

ROOT = Path(__file__).resolve().parent.parent
PAGE = ROOT / "docs" / "performance.md"
PICTURES = ROOT / "docs" / "pictures"
STOCK, TORCH = "stock Burn", "eager PyTorch"
RIVALS = [STOCK, TORCH, "ONNX Runtime", "candle"]
# glibc then never hands pages back, so stock Burn does not fault them in again.
KEPT_PAGES = {"MALLOC_MMAP_MAX_": "0", "MALLOC_TRIM_THRESHOLD_": str(1 << 34)}

Times = dict[str, float]
Rows = dict[str, Times]
# For each heading, a pattern for the names of its cases, and the contender that we are compared with.
Columns = dict[str, tuple[str, str]]

BY_RIVAL: Columns = {
    f"{mode}, over {rival}": (pattern, rival)
    for mode, pattern in [("inference", "(?<!_grad)$"), ("training", "_grad$")]
    for rival in [STOCK, TORCH]
}
BY_DTYPE: Columns = {
    f"{mode}, {dtype}": (f"^{is_half}.*{mode[:5]}", STOCK)
    for mode in ["training", "inference"]
    for dtype, is_half in [("f32", "(?!.*f16)"), ("f16", "(?=.*f16)")]
}
GATHERS: Columns = {f"over {rival}": ("", rival) for rival in [STOCK, TORCH]}


def bench(pattern: str, folder: Path, **settings: str) -> Rows:
    """Each case's median microseconds, by contender."""
    command = ["cargo", "bench", "--bench", "layers", "--", pattern]
    settings |= {"SHAPE_LAYERS_EXPORT": str(folder), "BURN_DEVICE": "flex"}
    subprocess.run(command, cwd=ROOT, env=os.environ | settings, check=True)
    cases = json.loads((folder / "medians.json").read_text())
    return {name: {who.replace("stock", STOCK): t for who, t in row} for name, row in cases}


def measure_copies(folder: Path, groups: str = "^(block|shuffle)/.*") -> Rows:
    rows = bench(groups, folder)
    fresh = bench(groups + "/ours", folder, SHAPE_LAYERS_NO_REUSE="1")
    kept = bench(groups + "/stock", folder, **KEPT_PAGES)
    candle = ["cargo", "run", "-q", "--release", "--manifest-path", "benches/candle/Cargo.toml"]
    for name, times in rows.items():
        file = folder / f"{name.replace('/', '-')}.json"
        times |= peers.measure(json.loads(file.read_text()), file.with_suffix(".bin").read_bytes())
        times["candle"] = float(subprocess.check_output([*candle, file], cwd=ROOT))
        times["ours, no reuse"] = fresh[name]["ours"]
        times["stock, pages kept"] = kept[name][STOCK]
    return rows


def measure_family(folder: Path) -> Rows:
    rows = bench("^family/", folder)
    for name, times in rows.items():
        short = name.removeprefix("family/")
        expected = (folder / f"family-{short.removesuffix('_grad')}.bin").read_bytes()
        times[TORCH] = peers.measure_family(short, expected)
    return rows


def measure_formulas(groups: str, folder: Path) -> Rows:
    rows = bench(groups, folder)
    for name, times in rows.items():
        file = folder / name.replace("/", "-").removesuffix("_grad")
        shapes = json.loads(file.with_suffix(".json").read_text())
        expected = file.with_suffix(".bin").read_bytes()
        times[TORCH] = peers.measure_arithmetic(name.split("/")[1], shapes, expected)
    return rows


def measure_gathers(folder: Path) -> Rows:
    rows = bench("^gather/", folder)
    for name, times in rows.items():
        file = folder / f"{name.replace('/', '-')}.json"
        expected = file.with_suffix(".bin").read_bytes()
        times[TORCH] = peers.measure_gather(json.loads(file.read_text()), expected)
    return rows


def only(rows: Rows, pattern: str) -> Rows:
    return {name: times for name, times in rows.items() if re.search(pattern, name)}


def spread(rows: Rows, slower: str, faster: str = "ours") -> str:
    """The median ratio of two contenders' times, with its range if there are several."""
    ratios: list[float] = [t[slower] / t[faster] for t in rows.values() if slower in t]
    if not ratios:
        return ""
    middle, least, most = (f"{pick(ratios):.1f}" for pick in [median, min, max])
    return f"{middle}×" if len(ratios) == 1 else f"{middle}× ({least} to {most})"


def table(header: list[str], lines: list[list[str]]) -> str:
    rule = "|---|" + "--:|" * (len(header) - 1)
    head, *body = (f"| {' | '.join(cells)} |" for cells in [header, *lines])
    return "\n".join([head, rule, *body])


def speed_ups(rows: Rows, case: str, columns: Columns) -> str:
    """A table with a line for each text that the group in `case` matches, and one for all cases."""
    lines: dict[str, Rows] = {}
    for name, times in rows.items():
        lines.setdefault(f"`{re.search(case, name)[1]}`", {})[name] = times
    cells: list[list[str]] = [
        [label, *(spread(only(line, part), rival) for part, rival in columns.values())]
        for label, line in [*lines.items(), ("all", rows)]
    ]
    return table(["Speed-up", *columns], cells)


def report_copies(rows: Rows) -> str:
    columns: list[str] = ["ours", "floor", *RIVALS]
    lines: list[list[str]] = [
        [f"`{name.split('/')[1]}`", *(f"{times[who]:,.0f}" for who in columns)]
        for name, times in rows.items()
    ]
    lines.append(["median speed-up", "", *(spread(rows, who) for who in columns[1:])])
    summary: str = (
        f"Without buffer reuse, the median is {spread(rows, STOCK, 'ours, no reuse')} stock Burn.\n"
        f"If glibc is told never to return memory, which helps stock Burn, it is "
        f"{spread(rows, 'stock, pages kept')}.\nThe peers are {peers.VERSIONS}, and candle 0.9."
    )
    return f"{table(['µs', 'this crate', '`memcpy`', *RIVALS], lines)}\n\n{summary}"


def report_formulas(rows: Rows, case: str) -> str:
    return "\n\n".join(
        f"In {dtype}:\n\n{speed_ups(only(rows, f'_{dtype}'), case, BY_RIVAL)}" for dtype in ["f32", "f16"]
    )


def chart_copies(rows: Rows) -> None:
    colours = {
        "ours": "#d9480f",
        STOCK: "#adb5bd",
        TORCH: "#4c6ef5",
        "ONNX Runtime": "#38a88a",
        "candle": "#9c6ade",
    }
    figure, axes = plt.subplots(figsize=(10, 3.8), layout="constrained")
    for at, (contender, colour) in enumerate(colours.items()):
        places = [row + 0.17 * (at - 2) for row in range(len(rows))]
        speeds = [times["floor"] / times[contender] for times in rows.values()]
        label = "burn-shape-layers" if contender == "ours" else contender
        axes.bar(places, speeds, width=0.16, color=colour, label=label)
    axes.axhline(1, color="black", linestyle="--", linewidth=0.8, label="memcpy")
    axes.set_xticks(range(len(rows)), [name.split("/")[1].replace("_", "\n") for name in rows])
    axes.set_ylabel("speed relative to memcpy\n(higher is better)")
    axes.spines[["top", "right"]].set_visible(False)
    figure.legend(loc="outside upper center", ncols=6, frameon=False)
    figure.savefig(PICTURES / "performance.png", dpi=100)


# How each part is measured, and how it is reported.
PARTS: dict[str, tuple[Callable[..., Rows], Callable[[Rows], str]]] = {
    "encoder": (partial(bench, "^encoder/"), partial(speed_ups, case="/(.*?)_", columns=BY_DTYPE)),
    "models": (
        partial(bench, "^model(_f16)?/"),
        partial(speed_ups, case="/(.*)_(infer|train)", columns=BY_DTYPE),
    ),
    "copies": (measure_copies, report_copies),
    "family": (measure_family, partial(speed_ups, case="/(.*?)(_grad)?$", columns=BY_RIVAL)),
    "gathers": (measure_gathers, partial(speed_ups, case="/(.*)", columns=GATHERS)),
    "arithmetic": (
        partial(measure_formulas, "^(other_)?arithmetic/"),
        partial(report_formulas, case=r"/(.*)_f\d\d"),
    ),
    "rows": (partial(measure_formulas, "^rows/"), partial(report_formulas, case=r"/(.*)_\d+_f")),
}


def around_table(page: str, part: str) -> tuple[str, str]:
    """The page before and after a part's table, which must have exactly one place."""
    start, end = f"<!-- compare.py {part} -->\n", "<!-- end -->"
    before, *rest = page.split(start)
    if len(rest) != 1:
        raise ValueError(f"{PAGE.name} has {len(rest)} places for the table `{part}`, not 1")
    old, found, after = rest[0].partition(end)
    if not found or "<!--" in old:
        raise ValueError(f"the table `{part}` in {PAGE.name} lacks its `{end}`")
    return before + start, f"\n{end}{after}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", nargs="?", choices=PARTS, default="copies")
    parser.add_argument("--rounds", type=int, default=3, help="the median round counts")
    parser.add_argument(
        "--other-shapes", action="store_true", help="only print a table, of copies of odd sizes"
    )
    options = parser.parse_args()
    measure, report = PARTS["copies" if options.other_shapes else options.part]
    groups = ["^other_(block|shuffle)/.*"] if options.other_shapes else []
    # A damaged page is refused before the long wait.
    around_table(PAGE.read_text("utf-8"), options.part)
    with tempfile.TemporaryDirectory() as folder:
        rounds = [measure(Path(folder), *groups) for _ in range(max(options.rounds, 1))]
    rows = {
        name: {who: median(each[name][who] for each in rounds) for who in times}
        for name, times in rounds[0].items()
    }
    print(report(rows))
    if not options.other_shapes:
        before, after = around_table(PAGE.read_text("utf-8"), options.part)
        PAGE.write_text(before + report(rows) + after, "utf-8")
        if options.part == "copies":
            chart_copies(rows)


if __name__ == "__main__":
    main()
