"""`tradetape data import` of StockBench's archive into an empty stack, then again, then its audit."""

import os
import tempfile
import time
from pathlib import Path

from tests.support.stack import Stack

TARGET_S = 20


def main():
    archive = Path(os.environ.get("TEST_DATA", "")).resolve() / "stockbench.tar.xz"
    if not archive.is_file():
        print("skipped: set TEST_DATA to a folder that holds stockbench.tar.xz")
        return
    with tempfile.TemporaryDirectory() as home, Stack(home) as stack:
        for label, command, code in (("import", "import", 0), ("repeated import", "import", 0), ("audit", "audit", 1)):
            began = time.perf_counter()
            stack.cli("data", command, archive, code=code)
            print(f"{label}: {time.perf_counter() - began:.1f} s" + f" (target {TARGET_S})" * (label == "import"))
