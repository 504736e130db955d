"""From asking for a cancel until the model's server has seen every connection of that run close."""

import statistics
import tempfile
import threading
import time

from tests.fakes.models import FakeModels, Say
from tests.support.runs import start
from tests.support.stack import Stack, eventually

RUNS = 10


def main():
    seconds = []
    with FakeModels() as fake, tempfile.TemporaryDirectory() as home, Stack(home, fake.settings()) as stack:
        fake.script = lambda asked: Say(until=threading.Event())
        with stack.client() as api:
            for _ in range(RUNS):
                run_id = start(api)
                eventually(lambda: len(fake.in_flight) == 4)
                began = time.perf_counter()
                api.cancel(run_id)
                eventually(lambda: not fake.in_flight)
                seconds.append(time.perf_counter() - began)
    print(f"four calls in flight: median {statistics.median(seconds):.2f} s, worst {max(seconds):.2f} s of {RUNS}")
