"""Draws the last run's results, each as a share of what its aim allows, into target/benchmarks/chart.svg."""

import html
import json

from aims import RESULTS

LABELS, UNIT, ROW, TOP = 400, 200, 22, 34
WIDEST = 1.8


def bar(index: int, label: str, share: float) -> str:
    y, width = TOP + index * ROW, min(share, WIDEST) * UNIT
    return (
        f'<text x="{LABELS - 8}" y="{y + 12}" text-anchor="end">{html.escape(label)}</text>'
        f'<rect x="{LABELS}" y="{y}" width="{width:.0f}" height="16" fill="{"#c8452d" if share > 1 else "#2f6fde"}"/>'
        f'<text x="{LABELS + WIDEST * UNIT + 40:.0f}" y="{y + 12}" text-anchor="end">{share:.2f}</text>'
    )


def main() -> None:
    shares = [it for path in sorted(RESULTS.glob("*.json")) for it in json.loads(path.read_text()).items()]
    width, height, aim = LABELS + WIDEST * UNIT + 52, TOP + len(shares) * ROW + 8, LABELS + UNIT
    lines = [
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{width:.0f}" height="{height}" font-family="sans-serif" font-size="12">',
        '<rect width="100%" height="100%" fill="#fff"/>',
        f'<text x="{aim}" y="18" text-anchor="middle">the aim; shorter is better</text>',
        *(bar(index, label, share) for index, (label, share) in enumerate(shares)),
        f'<path d="M{aim} {TOP - 8}V{height - 6}" stroke="#000" stroke-dasharray="4 3"/>',
        "</svg>",
    ]
    (RESULTS / "chart.svg").write_text("\n".join(lines) + "\n")


if __name__ == "__main__":
    main()
