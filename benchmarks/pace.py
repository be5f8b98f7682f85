"""Measures how fast this machine is while a build runs. A virtual one drifts by a third."""

import gc
import json
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager

# Like a compiler, reading this allocates many small objects.
_TEXT = json.dumps([{f"name{n}": [n, str(n), {"n": n}]} for n in range(20_000)])


@contextmanager
def pace() -> Iterator[list[float]]:
    """Yield a list that gets the CPU time of a fixed piece of work, once a second."""
    gc.disable()  # its pauses would be most of a sample
    samples, is_over = list[float](), threading.Event()

    def sample() -> None:
        while not (samples and is_over.wait(1)):
            started = time.thread_time()
            json.loads(_TEXT)
            samples.append(time.thread_time() - started)

    (thread := threading.Thread(target=sample)).start()
    try:
        yield samples
    finally:
        is_over.set()
        thread.join()
