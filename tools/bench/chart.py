"""Draws a chart: ./dev bench driver --json | python3 tools/bench/chart.py > FILE.svg"""

import json
import sys
from html import escape
from typing import Any

Row = dict[str, Any]

WIDTH, LABELS, ROW = 760, 330, 22


def best_rows(results: list[Row]) -> dict[str, list[Row]]:
    """For each burst of 64-byte frames, the whole cost with our defaults and with DPDK's best."""
    groups: dict[str, list[Row]] = {}
    for row in results:
        if row["group"].startswith("64 ") and "whole" in row["group"]:
            groups.setdefault(row["group"], []).append(row)
    return {group: [rows[0], min((row for row in rows if row["name"].startswith("DPDK")),
                                 key=lambda row: float(row["median"]))]
            for group, rows in groups.items()}


def main() -> None:
    groups = best_rows(json.load(sys.stdin)["results"])
    scale = (WIDTH - LABELS - 50) / max(row["p75"] for rows in groups.values() for row in rows)
    parts = ['<text x="10" y="20">Receive cost on a card model (shorter is better; '
             'lines span the quartiles)</text>']
    y = 28
    for group, rows in groups.items():
        y += ROW + 6
        parts.append(f'<text x="10" y="{y}" font-weight="bold">{escape(group)}</text>')
        for row in rows:
            y += ROW
            median, low, high = (LABELS + scale * row[key] for key in ("median", "p25", "p75"))
            colour = "#9aa5b1" if row["name"].startswith("DPDK") else "#2b7bd6"
            parts += [
                f'<text x="{LABELS - 8}" y="{y}" text-anchor="end">{escape(row["name"])}</text>',
                f'<rect x="{LABELS}" y="{y - 13}" width="{median - LABELS:.1f}" height="16" '
                f'fill="{colour}"/>',
                f'<path d="M{low:.1f} {y - 5}H{high:.1f}" stroke="black"/>',
                f'<text x="{high + 6:.1f}" y="{y}">{row["median"]:.1f}</text>']
    print(f'<svg xmlns="http://www.w3.org/2000/svg" width="{WIDTH}" height="{y + 16}" '
          'font-family="sans-serif" font-size="13">',
          '<rect width="100%" height="100%" fill="white"/>', *parts, "</svg>", sep="\n")


if __name__ == "__main__":
    main()
