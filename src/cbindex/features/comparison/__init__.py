"""Comparing two pictures pixel by pixel, given roughly how one lies on the other.

Start at `changes.py`, which finds where they differ. Before that, `overlay.py` takes away the differences of position
and size, `sharpness.py` those of focus, and `tone.py` those of overall tone and colour.
"""
