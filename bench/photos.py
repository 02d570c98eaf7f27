"""Photo retrieval against its peers, with default settings, on a store on disk.

    python bench/photos.py DATA WORK MEASURE...

DATA holds `ukbench` (groups of four), `corel` (categories of 100) and `dvd` (queries/N.jpg shows reference/N.jpg).
WORK is a scratch folder. The libraries built there are reused, so empty it after a change to cbindex.
"""

import argparse
from pathlib import Path

import photos_quality as quality
import photos_speed as speed
from photos_sets import Sets

MEASURES = {
    "ukbench": quality.ukbench,
    "covers": quality.covers,
    "edits": quality.edits,
    "growth": quality.growth,
    "feedback": quality.feedback,
    "reductions": quality.reductions,
    "time-asmk": speed.against_asmk,
    "time-add": speed.adding,
    "fill": speed.fill,
    "time-query": speed.querying,
}


def main():
    listing = "\n".join(f"{name:12}{measure.__doc__.splitlines()[0]}" for name, measure in MEASURES.items())
    parser = argparse.ArgumentParser(description=__doc__, epilog=listing, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("work", type=Path)
    parser.add_argument("measures", nargs="+", choices=MEASURES, metavar="MEASURE")
    parser.add_argument("--deep", action="store_true", help="ukbench and covers: with DINOv2")
    parser.add_argument("--no-peer", action="store_true", help="ukbench and covers: leave out the asmk package")
    parser.add_argument("--keyframes", type=int, default=100_000, help="fill and time-query: the library's size")
    options = parser.parse_args()
    options.work.mkdir(parents=True, exist_ok=True)
    for name in options.measures:
        print(f"== {name}", flush=True)
        MEASURES[name](Sets(options.data.resolve(), options.work), options)


if __name__ == "__main__":
    main()
