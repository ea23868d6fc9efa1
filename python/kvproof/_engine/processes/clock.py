"""Time that passes only when a history says so, or when everything waits. And ids by no chance."""

import queue
import random
import threading
import time
import uuid

# So a loop that watches the clock ends.
SECONDS_A_LOOK = 1e-5
EPOCH_SECONDS = 1.8e9


class Clock:
    def __init__(self) -> None:
        self.seconds = 1000.0

    def look(self) -> float:
        self.seconds += SECONDS_A_LOOK
        return self.seconds


CLOCK = Clock()


def install() -> None:
    time.monotonic = time.perf_counter = CLOCK.look
    time.monotonic_ns = time.perf_counter_ns = lambda: int(CLOCK.look() * 1e9)
    time.time = lambda: EPOCH_SECONDS + CLOCK.look()
    time.time_ns = lambda: int(time.time() * 1e9)
    dice = random.Random(0)
    uuid.uuid4 = lambda: uuid.UUID(int=dice.getrandbits(128), version=4)
    vars(threading)["_time"] = vars(queue)["time"] = CLOCK.look
