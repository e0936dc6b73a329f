"""Time and memory measurement for the benchmarks."""

import os
import statistics
import subprocess
import sys
import time
from pathlib import Path

STATIONCAST_EXECUTABLE = str(Path(sys.executable).with_name("stationcast"))


def measure_seconds(function, repeat_count=1):
    """Return the median duration of `repeat_count` calls of `function`."""
    times = []
    for _ in range(repeat_count):
        start = time.perf_counter()
        function()
        times.append(time.perf_counter() - start)
    return statistics.median(times)


def measure_process(*arguments, env=None):
    """Run a command. Return its seconds, and the peak memory in MB of its largest process."""
    start = time.perf_counter()
    child = subprocess.Popen(
        list(map(str, arguments)),
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
        env=os.environ | (env or {}),
    )
    _, status, usage = os.wait4(child.pid, 0)
    child.returncode = os.waitstatus_to_exitcode(status)
    if child.returncode:
        raise SystemExit(f"Exit {child.returncode}: {' '.join(map(str, arguments))}")
    return time.perf_counter() - start, usage.ru_maxrss / 1024


def measure_process_seconds(*arguments, repeat_count=1):
    return statistics.median(measure_process(*arguments)[0] for _ in range(repeat_count))


def print_comparison(label, stationcast_seconds, peer_seconds, note=""):
    print(
        f"{label}: ours {stationcast_seconds:.4g} s, peer {peer_seconds:.4g} s, "
        f"ratio {peer_seconds / stationcast_seconds:.2f}. {note}",
        flush=True,
    )
