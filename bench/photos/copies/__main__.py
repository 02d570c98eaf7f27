"""Duplicates among pictures: how often the relation is right, and what the search costs.

    python -m bench.photos.copies DATA WORK MEASURE...

DATA holds `oxford/photos`, `corel`, `dvd` and `clips`. WORK is a scratch folder, whose contents are reused.
"""

from pathlib import Path

from bench.arguments import parser_listing, run_on_photos
from bench.photos.copies import quality, speed

MEASURES = {"relations": quality.relations, "peers": quality.peers, "oxford": quality.oxford, "cost": speed.cost}


def main():
    parser = parser_listing(__doc__, MEASURES)
    parser.add_argument("--half", type=int, choices=(0, 1), default=0, help="0 is for tuning, 1 is held out")
    parser.add_argument("--fixed-camera", type=Path, help="relations and peers: vtest.avi, of OpenCV's samples")
    parser.add_argument("--photos", type=int, default=10_000, help="cost: the library's size")
    parser.add_argument("--width", type=int, default=1024, help="cost: of each photo, in pixels")
    run_on_photos(parser, MEASURES)


if __name__ == "__main__":
    main()
