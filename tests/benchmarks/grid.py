"""A 500-run committee grid against a fake model that takes 1 s a call, and the same grid again, all reused."""

import os
import tempfile
import time
from collections import Counter
from contextlib import suppress

import psutil

from tests.fakes.models import in_own_process
from tests.support.stack import Stack
from tradetape.wire.grids import GridCommand
from tradetape.wire.runs import RunCommand

# Two symbols on the 250 sessions of 2023.
COMMAND = GridCommand(
    symbols=("ACME.DEMO", "BOLT.DEMO"),
    first="2023-01-01",
    last=os.environ.get("GRID_TO", "2023-12-31"),
    every="day",
    model="custom:fake",
)


def main():
    with (
        in_own_process(delay_s=1) as settings,
        tempfile.TemporaryDirectory() as home,
        Stack(home, settings) as stack,
        stack.client() as api,
    ):
        api.wait(api.submit(RunCommand(symbols=("ACME.DEMO",), date="2024-06-03", model="custom:fake"))[0].run_id)
        print(f"load average before: {os.getloadavg()[0]:.1f}, on {os.cpu_count()} cores", flush=True)
        for label in ("grid", "again, reused"):
            measure(label, stack, api)


def measure(label, stack, api):
    before, began, peak = cpu_seconds(stack), time.perf_counter(), 0
    sampled = ended = 0
    for view in api.follow_grid(api.start_grid(COMMAND).grid_id):
        if time.perf_counter() - sampled > 5:
            peak, sampled = max(peak, memory(stack)), time.perf_counter()
        if not ended and view.progress.finished == view.progress.cells:
            ended = time.perf_counter()
    seconds, runs = time.perf_counter() - began, view.progress.cells
    assert (view.status, view.progress.finished) == ("finished", runs), view
    used = cpu_seconds(stack) - before
    print(
        f"{label}: {runs} runs in {seconds:.1f} s, of which scoring {began + seconds - ended:.1f} s; "
        f"{used.total() / runs:.3f} CPU-s a run; {peak / 1e9:.2f} GB at most; load average {os.getloadavg()[0]:.1f}"
    )
    print("  " + ", ".join(f"{name} {each / runs:.3f}" for name, each in used.most_common()), flush=True)


def processes(stack):
    for name, child in stack.home.state().children.items():
        parent = psutil.Process(child.pid)
        yield from ((name, each) for each in (parent, *parent.children(recursive=True)))


def cpu_seconds(stack):
    used = Counter()
    for name, process in processes(stack):
        with suppress(psutil.NoSuchProcess):
            used[name] += sum(process.cpu_times()[:4])
    return used


def memory(stack):
    """Shared pages count once."""
    total = 0
    for _, process in processes(stack):
        with suppress(psutil.NoSuchProcess):
            total += process.memory_full_info().pss
    return total
