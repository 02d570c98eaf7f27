"""How long Ctrl-C can go unanswered in add, optimize and a media scan.

    python -m bench.reliability.interrupts SET.npz [--rows N] [--media FOLDER]

A timer signals ten times a second. Python hears it only between native calls, as it does Ctrl-C, so the longest
silences name the calls that are too long. A scan, whose threads must also stop, is interrupted in earnest.
"""

import argparse
import signal
import time
import traceback
from collections import Counter
from pathlib import Path

import numpy as np

import cbindex

TICK = 0.1  # seconds


def silences(name, work):
    longest, last = Counter(), time.perf_counter()

    def hear(_, frame):
        nonlocal last
        ours = [each for each in traceback.extract_stack(frame) if "cbindex" in each.filename]
        place = " < ".join(f"{Path(each.filename).name}:{each.lineno} {each.name}" for each in ours[:-4:-1])
        longest[place] = max(longest[place], time.perf_counter() - last)
        last = time.perf_counter()

    signal.signal(signal.SIGALRM, hear)
    signal.setitimer(signal.ITIMER_REAL, TICK, TICK)
    work()
    signal.setitimer(signal.ITIMER_REAL, 0)
    for place, seconds in longest.most_common(5):
        print(f"{name}: {seconds:.2f} s in {place}", flush=True)


def interrupted_scans(folder):
    signal.signal(signal.SIGALRM, signal.default_int_handler)
    for delay in 1, 2, 4:
        with cbindex.Library() as library:
            due = time.perf_counter() + delay
            signal.setitimer(signal.ITIMER_REAL, delay)
            try:
                library.add(folder)
                signal.setitimer(signal.ITIMER_REAL, 0)
            except KeyboardInterrupt:
                print(f"scan: Ctrl-C at {delay} s was answered {time.perf_counter() - due:.2f} s later", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("set", type=Path, help="made by make_sets")
    parser.add_argument("--rows", type=int, help="default: all")
    parser.add_argument("--media", type=Path, help="a folder of photos and videos")
    options = parser.parse_args()
    rows = np.load(options.set)["data"][: options.rows]
    with cbindex.create(None, rows.shape[1]) as warm:
        warm.add(rows[:5000])
        warm.optimize()
    with cbindex.create(None, rows.shape[1]) as collection:
        silences("add", lambda: collection.add(rows))
        silences("optimize", collection.optimize)
    if options.media:
        with cbindex.Library() as library:
            silences("scan", lambda: library.add(options.media))
        interrupted_scans(options.media)


if __name__ == "__main__":
    main()
