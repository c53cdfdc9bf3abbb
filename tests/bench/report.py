#!/usr/bin/env python3
"""Turns the benchmark's results into a Markdown table and an SVG chart.

`report.py STEM.json` writes STEM.md and STEM.svg again, as from a run on another machine.
"""

import json
import math
import re
import statistics
import sys
from html import escape
from pathlib import Path

COLOURS = ["#2a6fbb", "#d9822b", "#3b9c6d", "#8a5cb8"]

# What the files of a report look like, so that no other is replaced.
FORMS = {
    "json": r'\{"labels": .*\n',
    "md": r"\| Workload \|.*\n(\|.*\n)*",
    "svg": r'<svg .* font-size="12" fill="#222">\n(.*\n)*',
}


def title(row):
    threads = f", {row['threads']} thread{'s' * (row['threads'] > 1)}" if row["threads"] else ""
    return f"{row['name']}, {row['size']}{threads}"


def figure(value):
    """With three significant digits at least, and no exponent."""
    return f"{value:,.{max(0, 2 - math.floor(math.log10(value)))}f}"


def time_text(cell):
    return cell.get("problem") or figure(cell["seconds"] * 1e3)


def memory_text(cell):
    return "–" if cell.get("scratch_kib") is None else f"{cell['scratch_kib'] / 1024:.1f}"


def speedups(row):
    """How many times as fast as each of the others the first is, where both have a time."""
    ours, *others = (cell.get("seconds") for cell in row["cells"])
    return [theirs / ours if ours and theirs else None for theirs in others]


def mean_speedups(rows):
    columns = [[x for x in column if x] for column in zip(*map(speedups, rows), strict=True)]
    return [statistics.geometric_mean(column) if column else None for column in columns]


def ratio_text(ratio):
    return f"{ratio:.2f}×" if ratio else "–"


def table(results):
    labels = [escape(label).replace("|", "\\|") for label in results["labels"]]
    rows = results["rows"]
    has_memory = any(cell.get("scratch_kib") is not None for row in rows for cell in row["cells"])
    header = ["Workload", *(f"{label}, ms" for label in labels)]
    header += [f"Speed against {label}" for label in labels[1:]]
    header += [f"{label}, MiB" for label in labels if has_memory]
    lines = [header, ["---"] + ["---:"] * (len(header) - 1)]
    for row in rows:
        line = [title(row), *map(time_text, row["cells"]), *map(ratio_text, speedups(row))]
        lines.append(line + [memory_text(cell) for cell in row["cells"] if has_memory])
    if len(labels) > 1:
        line = ["**Geometric mean**", *[""] * len(labels), *map(ratio_text, mean_speedups(rows))]
        lines.append(line + [""] * (len(header) - len(line)))
    return "".join(f"| {' | '.join(line)} |\n" for line in lines)


def text(x, y, words, more=""):
    return f'<text x="{x:.1f}" y="{y:.1f}"{more}>{escape(words)}</text>'


def chart(results):
    """Bars on a logarithmic scale: speeds from a line at 1, or with nothing to compare, times."""
    ours, *others = results["labels"]
    rows = results["rows"]
    if others:
        heading, unit = f"Speed of {ours} against " + " and ".join(others), "×"
        groups = [(title(row), speedups(row)) for row in rows]
        groups.append(("geometric mean", mean_speedups(rows)))
    else:
        heading, unit = f"Time of {ours}, in milliseconds", ""
        groups = [(title(row), [row["cells"][0].get("seconds", 0) * 1e3]) for row in rows]
    logs = [math.log2(value) for _, values in groups for value in values if value] or [0]
    low = math.floor(min(*logs, 0)) if others else math.floor(min(logs)) - 1
    high = max(math.ceil(max(logs)), low + 1, 1 if others else low)
    left, width, top, bar = 240, 440, 40 + 18 * len(others) * (len(others) > 1), 14
    pitch = bar * max(len(others), 1) + 8
    bottom = top + pitch * len(groups)

    def place(log):
        return left + width * (log - low) / (high - low)

    parts = [text(12, 22, heading, ' font-size="15" font-weight="bold"')]
    for i, label in enumerate(others if len(others) > 1 else []):
        parts.append(text(12, 42 + 18 * i, f"■ {label}", f' fill="{COLOURS[i % len(COLOURS)]}"'))
    for tick in range(low, high + 1):
        stroke = "#333" if others and tick == 0 else "#ddd"
        parts.append(f'<path d="M{place(tick):.1f} {top - 4}V{bottom}" stroke="{stroke}"/>')
        parts.append(
            text(place(tick), bottom + 16, f"{2**tick:.3g}{unit}", ' text-anchor="middle"')
        )
    origin = place(0 if others else low)
    for g, (name, values) in enumerate(groups):
        y = top + pitch * g
        parts.append(text(left - 8, y + pitch / 2, name, ' text-anchor="end"'))
        for i, value in enumerate(values):
            if not value:
                continue
            start, end = sorted([origin, place(math.log2(value))])
            parts.append(
                f'<rect x="{start:.1f}" y="{y + bar * i}" width="{end - start:.1f}" '
                f'height="{bar - 1}" fill="{COLOURS[i % len(COLOURS)]}"/>'
            )
            parts.append(
                text(end + 4, y + bar * i + 11, ratio_text(value) if others else figure(value))
            )
    return (
        f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {left + width + 60} {bottom + 28}" '
        'role="img" font-family="sans-serif" font-size="12" fill="#222">\n'
        f"<title>{escape(heading)}</title>\n"
        '<rect width="100%" height="100%" fill="#fff"/>\n' + "\n".join(parts) + "\n</svg>\n"
    )


def foreign_files(stem, suffixes=tuple(FORMS)):
    """Those that `write` would replace, and did not write."""
    for suffix in suffixes:
        path = Path(f"{stem}.{suffix}").resolve()
        if path.exists() and not re.fullmatch(FORMS[suffix], path.read_text("utf-8", "replace")):
            yield path


def write(results, stem, suffixes=tuple(FORMS)):
    stem.parent.mkdir(parents=True, exist_ok=True)
    files = {"json": json.dumps(results) + "\n", "md": table(results), "svg": chart(results)}
    for suffix in suffixes:
        Path(f"{stem}.{suffix}").write_text(files[suffix], encoding="utf-8")


if __name__ == "__main__":
    if len(sys.argv) != 2 or not sys.argv[1].endswith(".json"):
        sys.exit("usage: report.py STEM.json")
    given, drawn = Path(sys.argv[1].removesuffix(".json")), ("md", "svg")
    for path in foreign_files(given, drawn):
        sys.exit(f"report.py: {path} is not an earlier report, so move it first")
    write(json.loads(Path(sys.argv[1]).read_text()), given, drawn)
