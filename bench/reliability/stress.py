"""The long runs of the tests that show that nothing is lost.

    python -m bench.reliability.stress [PART ...] [--times 50]

Fifty times the quick runs is 500 kills of a writer of vectors and over 200 of a library's scan.
"""

import argparse
import os
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).parents[2]
PARTS = {
    "histories": ["tests/storage/test_histories.py", "-m", "exhaustive or not exhaustive"],
    "scans": ["tests/library/test_kills.py", "--capture=no"],
    "contention": ["tests/storage/test_contention.py"],
    "fuzzing": ["tests/evaluation/test_fuzzing.py", "tests/storage/test_fuzzing.py"],
    "bounds": ["tests/indexes/test_contract.py"],
}


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("parts", nargs="*", metavar="PART", help=f"of {', '.join(PARTS)} (default: all)")
    parser.add_argument("--times", type=int, default=50, help="how much longer than the quick runs")
    options = parser.parse_args()
    if unknown := set(options.parts) - set(PARTS):
        parser.error(f"there is no part {min(unknown)}")
    failed = []
    for part in options.parts or PARTS:
        print(f"== {part}", flush=True)
        settings = {"NUMBA_BOUNDSCHECK": "1"} if part == "bounds" else {"CBINDEX_STRESS": str(options.times)}
        command = [sys.executable, "-m", "pytest", "-q", *PARTS[part]]
        if subprocess.run(command, cwd=ROOT, env=os.environ | settings, check=False).returncode:
            failed.append(part)
    sys.exit(f"failed: {', '.join(failed)}" if failed else 0)


if __name__ == "__main__":
    main()
