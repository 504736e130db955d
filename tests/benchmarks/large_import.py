"""`tradetape data import` of 200,000 minute bars into an empty stack, and then again."""

import tempfile
import time
from datetime import UTC, datetime, timedelta
from pathlib import Path
from random import Random

from tests.support.stack import Stack

BARS = 200_000


def rows(random):
    yield "time,open,high,low,close,volume"
    for minute in range(BARS):
        at, price = datetime(2024, 1, 1, tzinfo=UTC) + timedelta(minutes=minute), random.uniform(40_000, 40_100)
        prices = ",".join(f"{price + move:.2f}" for move in (0, 5, -5, 1))
        yield f"{at:%Y-%m-%d %H:%M:%S},{prices},{random.uniform(0, 9):.8f}"


def main():
    with tempfile.TemporaryDirectory() as home, Stack(home) as stack:
        (path := Path(home) / "BTCUSDT.csv").write_text("\n".join(rows(Random(0))))
        for label in ("import", "repeated import"):
            began = time.perf_counter()
            stack.cli("data", "import", path, "--zone=UTC")
            print(f"{label} of {BARS:,} minute bars: {time.perf_counter() - began:.1f} s")
