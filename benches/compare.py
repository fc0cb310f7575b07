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
from pathlib import Path
from statistics import geometric_mean, median

import matplotlib.pyplot as plt

import peers

ROOT = Path(__file__).resolve().parent.parent
PAGE = ROOT / "docs" / "performance.md"
PICTURES = ROOT / "docs" / "pictures"
RIVALS = ["stock Burn", "PyTorch", "ONNX Runtime", "candle"]
# glibc then never hands pages back, so stock Burn does not fault them in again.
KEPT_PAGES = {"MALLOC_MMAP_MAX_": "0", "MALLOC_TRIM_THRESHOLD_": str(1 << 34)}

Times = dict[str, float]
Rows = dict[str, Times]


def bench(pattern: str, folder: Path, **settings: str) -> Rows:
    """Each case's median microseconds, by contender."""
    command = ["cargo", "bench", "--bench", "layers", "--", pattern]
    settings |= {"SHAPE_LAYERS_EXPORT": str(folder), "BURN_DEVICE": "flex"}
    subprocess.run(command, cwd=ROOT, env=os.environ | settings, check=True)
    cases = json.loads((folder / "medians.json").read_text())
    return {name: {who.replace("stock", "stock Burn"): t for who, t in row} for name, row in cases}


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
        times["stock, pages kept"] = kept[name]["stock Burn"]
    return rows


def measure_family(folder: Path) -> Rows:
    rows = bench("^family/", folder)
    for name, times in rows.items():
        short = name.removeprefix("family/")
        expected = (folder / f"family-{short.removesuffix('_grad')}.bin").read_bytes()
        times["PyTorch"] = peers.measure_family(short, expected)
    return rows


def measure_arithmetic(folder: Path, groups: str = "^(other_)?arithmetic/") -> Rows:
    rows = bench(groups, folder)
    for name, times in rows.items():
        file = folder / name.replace("/", "-").removesuffix("_grad")
        shapes = json.loads(file.with_suffix(".json").read_text())
        expected = file.with_suffix(".bin").read_bytes()
        times["PyTorch"] = peers.measure_arithmetic(name.split("/")[1], shapes, expected)
    return rows


def measure_gathers(folder: Path) -> Rows:
    rows = bench("^gather/", folder)
    for name, times in rows.items():
        file = folder / f"{name.replace('/', '-')}.json"
        expected = file.with_suffix(".bin").read_bytes()
        times["PyTorch"] = peers.measure_gather(json.loads(file.read_text()), expected)
    return rows


def gain(rows: Rows, slower: str, faster: str = "ours") -> float:
    return geometric_mean(t[slower] / t[faster] for t in rows.values() if slower in t)


def spread(rows: Rows, slower: str) -> str:
    """The median speed-up, with its range."""
    gains: list[float] = [t[slower] / t["ours"] for t in rows.values() if slower in t]
    return f"{median(gains):.2f}× ({min(gains):.2f}× to {max(gains):.2f}×)"


def table(header: list[str], lines: list[list[str]], summary: str) -> str:
    rule = "|---|" + "--:|" * (len(header) - 1)
    head, *body = (f"| {' | '.join(cells)} |" for cells in [header, *lines])
    return "\n".join([head, rule, *body, "", summary])


def microseconds(rows: Rows, columns: list[str], summary: str) -> str:
    lines = [
        [f"`{name.split('/')[1]}`"]
        + [f"{times[column]:,.0f}" if column in times else "" for column in columns]
        + [f"{times['ours'] / times['floor']:.2f}" if "floor" in times else ""]
        for name, times in rows.items()
    ]
    return table(["µs", *columns, "ours / floor"], lines, summary)


def report_copies(rows: Rows) -> str:
    best = geometric_mean(min(t[rival] for rival in RIVALS) / t["ours"] for t in rows.values())
    means = ", ".join(f"{gain(rows, rival):.1f}× {rival}" for rival in RIVALS)
    summary = (
        f"In the geometric mean, ours takes {1 / gain(rows, 'floor'):.2f}× the floor's time. Its speed is\n"
        f"{means}, and {best:.1f}× the fastest of them on each row.\n"
        f"Without buffer reuse it is {gain(rows, 'stock Burn', 'ours, no reuse'):.1f}× stock; with it, "
        f"{gain(rows, 'stock, pages kept'):.1f}× stock on an allocator that keeps its pages.\n"
        f"The peers are {peers.VERSIONS}, and candle 0.9."
    )
    columns = ["floor", "ours", "ours, no reuse", "stock Burn", "stock, pages kept", *RIVALS[1:]]
    return microseconds(rows, columns, summary)


def report_family(rows: Rows) -> str:
    means = " and ".join(f"{gain(rows, rival):.1f}× {rival}" for rival in RIVALS[:2])
    return microseconds(rows, ["floor", "ours", *RIVALS[:2]], f"In the geometric mean, {means}.")


def report_gathers(rows: Rows) -> str:
    lines = [
        [f"`{name.split('/')[1]}`"]
        + [f"{times[who]:,.0f}" for who in ["ours", *RIVALS[:2]]]
        + [f"{times[rival] / times['ours']:.2f}" for rival in RIVALS[:2]]
        for name, times in rows.items()
    ]
    medians = " and ".join(f"{spread(rows, rival)} {rival}" for rival in RIVALS[:2])
    header = ["µs", "ours", *RIVALS[:2], "stock / ours", "PyTorch / ours"]
    return table(header, lines, f"The median row is {medians}.")


def only(rows: Rows, part: str) -> Rows:
    return {name: times for name, times in rows.items() if re.search(part, name)}


def report_arithmetic(rows: Rows) -> str:
    listed, dtypes, contenders = only(rows, "^arithmetic/"), ["f32", "f16"], ["ours", *RIVALS[:2]]
    lines = [
        [f"`{name.split('/')[1].replace('_f32', '')}`"]
        + [f"{listed[name.replace('f32', d)][who]:,.0f}" for d in dtypes for who in contenders]
        for name in only(listed, "f32")
    ]

    def summary(rows: Rows) -> str:
        stock = [gain(only(rows, dtype), "stock Burn") for dtype in dtypes]
        worst = min(rows, key=lambda name: rows[name]["PyTorch"] / rows[name]["ours"])
        return (
            f"{stock[0]:.1f}× stock Burn in f32, {stock[1]:.1f}× in f16, "
            f"and {gain(rows, 'PyTorch'):.2f}× PyTorch; the least is "
            f"{gain({worst: rows[worst]}, 'PyTorch'):.2f}× PyTorch, on `{worst.split('/')[1]}`"
        )

    header = ["µs", *(f"{who}, {dtype}" for dtype in dtypes for who in contenders)]
    slow = [only(listed, f"{dtype}_grad") for dtype in dtypes]
    stock, torch = ([gain(part, rival, "burns_sum") for part in slow] for rival in RIVALS[:2])
    means = (
        f"In the geometric mean, {summary(listed)}.\n"
        f"On odd shapes, {summary(only(rows, '^other_'))}.\n"
        f"With Burn's own `sum` on our side too, the `_grad` rows are {stock[0]:.1f}× stock and "
        f"{torch[0]:.2f}× PyTorch in f32, and {stock[1]:.1f}× and {torch[1]:.2f}× in f16."
    )
    return table(header, lines, means)


def report_rows(rows: Rows) -> str:
    def cell(name: str) -> str:
        times: Times | None = rows.get(name)
        return " / ".join(f"{times[rival] / times['ours']:.1f}" for rival in RIVALS[:2]) if times else ""

    modes: dict[str, str] = {"inference": "", "training": "_grad"}
    columns: list[tuple[str, str]] = [(dtype, mode) for dtype in ["f32", "f16"] for mode in modes]
    cases: list[str] = [name.removesuffix("_f32_grad") for name in only(rows, "f32_grad")]
    lines: list[list[str]] = [
        ["`{}`, {:,}".format(case[5:].rsplit("_", 1)[0], int(case.rsplit("_", 1)[1]))]
        + [cell(f"{case}_{dtype}{modes[mode]}") for dtype, mode in columns]
        for case in sorted(cases, key=lambda case: case.rsplit("_", 1)[0])
    ]
    inference, training = only(rows, r"f\d\d$"), only(rows, "_grad$")
    summary: str = (
        f"In the median, inference is {spread(inference, 'stock Burn')} stock Burn and "
        f"{spread(inference, 'PyTorch')} PyTorch.\n"
        f"Training is {spread(training, 'stock Burn')} stock Burn and {spread(training, 'PyTorch')} PyTorch.\n"
        f"The geometric mean of all cells is {gain(rows, 'PyTorch'):.2f}× PyTorch."
    )
    return table(["Formula, row length", *(f"{dtype} {mode}" for dtype, mode in columns)], lines, summary)


def report_encoder(rows: Rows) -> str:
    modes: dict[str, str] = {"train": "training", "infer": "inference"}
    columns: list[tuple[str, str]] = [(dtype, mode) for mode in modes for dtype in ["f32", "f16"]]
    lines: list[list[str]] = []
    for name in only(rows, "f32_train"):
        case: str = name.removesuffix("_f32_train")
        batch, length, width = case.split("/")[1].split("x")
        gains: list[float] = [gain(only(rows, f"{case}_{dtype}_{mode}"), "stock Burn") for dtype, mode in columns]
        lines.append([f"{batch} × {length} tokens, width {width}", *(f"{each:.2f}" for each in gains)])
    header: list[str] = ["Speed-up", *(f"{modes[mode]}, {dtype}" for dtype, mode in columns)]
    medians: list[str] = [spread(only(rows, f"{dtype}_train"), "stock Burn") for dtype in ["f32", "f16"]]
    return table(header, lines, f"In the median, training is {medians[0]} as fast in f32, and {medians[1]} in f16.")


def by_block(rows: Rows) -> dict[str, list[Times]]:
    """Each block's cases: inference at each batch, then training."""
    blocks: dict[str, list[Times]] = {}
    for name, times in rows.items():
        blocks.setdefault(name.split("/")[1].rsplit("_", 2)[0], []).append(times)
    return blocks


def report_models(rows: Rows) -> str:
    def cell(times: Times) -> str:
        stock = times["stock Burn"]
        shape_ops = f" ({stock / times['shape_ops']:.2f})" if "shape_ops" in times else ""
        return f"{stock / times['ours']:.2f}{shape_ops}"

    single, half = only(rows, "^model/"), only(rows, "^model_f16/")
    header = [f"{mode} {batch}" for mode in ["infer", "train"] for batch in [1, 4, 6]]
    lines = [
        [f"`{block}`, {dtype}", *map(cell, cases)]
        for dtype, part in [("f32", single), ("f16", half)]
        for block, cases in by_block(part).items()
    ]
    summary = (
        f"The median cell is {spread(single, 'stock Burn')} stock Burn in f32, "
        f"and {spread(half, 'stock Burn')} in f16."
    )
    return table(["Block", *header], lines, summary)


def chart_models(rows: Rows) -> None:
    bars = [
        ("f32 inference", "^model/.*infer", "#d9480f"),
        ("f32 training", "^model/.*train", "#f4a261"),
        ("f16 inference", "^model_f16/.*infer", "#4c6ef5"),
        ("f16 training", "^model_f16/.*train", "#a5b4fc"),
    ]
    blocks = list(by_block(rows))
    figure, axes = plt.subplots(figsize=(10, 3.4), layout="constrained")
    for at, (label, part, colour) in enumerate(bars):
        places = [block + 0.21 * (at - 1.5) for block in range(len(blocks))]
        gains = [gain(only(only(rows, part), f"/{block}_"), "stock Burn") for block in blocks]
        axes.bar_label(
            axes.bar(places, gains, width=0.2, color=colour, label=label), fmt="%.1f", fontsize=8
        )
    axes.axhline(1, color="black", linestyle="--", linewidth=0.8, label="stock Burn")
    axes.set_xticks(range(len(blocks)), blocks)
    axes.set_ylabel("speed of the whole block\n(higher is better)")
    axes.spines[["top", "right"]].set_visible(False)
    figure.legend(loc="outside upper center", ncols=5, frameon=False)
    figure.savefig(PICTURES / "models.png", dpi=100)


def chart_copies(rows: Rows) -> None:
    colours = {
        "ours": "#d9480f",
        "stock Burn": "#adb5bd",
        "PyTorch": "#4c6ef5",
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


PARTS = {
    "models": (lambda folder: bench("^model(_f16)?/", folder), report_models, chart_models),
    "arithmetic": (measure_arithmetic, report_arithmetic, None),
    "encoder": (lambda folder: bench("^encoder/", folder), report_encoder, None),
    "rows": (lambda folder: measure_arithmetic(folder, "^rows/"), report_rows, None),
    "copies": (measure_copies, report_copies, chart_copies),
    "family": (measure_family, report_family, None),
    "gathers": (measure_gathers, report_gathers, None),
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
    measure, report, chart = PARTS["copies" if options.other_shapes else options.part]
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
        if chart:
            chart(rows)


if __name__ == "__main__":
    main()
