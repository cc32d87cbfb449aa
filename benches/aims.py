"""Holds measurements against their aims, and keeps them for the chart."""

import json
import sys
from pathlib import Path

RESULTS = Path(__file__).parent.parent / "target/benchmarks"


def conclude(shares: dict[str, float]) -> None:
    """Takes each cost as a share of what its aim allows. Exits 1 if one is above that."""
    for label, share in shares.items():
        print(f"{'MISSED' if share > 1 else 'met':6} {share:5.2f} of the aim: {label}")
    RESULTS.mkdir(parents=True, exist_ok=True)
    (RESULTS / f"{Path(sys.argv[0]).stem}.json").write_text(json.dumps(shares))
    sys.exit(max(shares.values()) > 1)
