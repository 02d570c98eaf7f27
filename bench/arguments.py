"""The command line of a script that offers several measures."""

import argparse
from pathlib import Path

from bench.photos.sets import Sets


def parser_listing(description, measures):
    """A parser whose help ends with the first line of each measure's docstring."""
    listing = "\n".join(f"{name:18}{measure.__doc__.splitlines()[0]}" for name, measure in measures.items())
    return argparse.ArgumentParser(
        description=description, epilog=listing, formatter_class=argparse.RawTextHelpFormatter
    )


def run_on_photos(parser, measures):
    """Take DATA WORK MEASURE... besides the parser's own options, and run those measures."""
    parser.add_argument("data", type=Path)
    parser.add_argument("work", type=Path)
    parser.add_argument("measures", nargs="+", choices=measures, metavar="MEASURE")
    options = parser.parse_args()
    options.work.mkdir(parents=True, exist_ok=True)
    for name in options.measures:
        print(f"== {name}", flush=True)
        measures[name](Sets(options.data.resolve(), options.work), options)
