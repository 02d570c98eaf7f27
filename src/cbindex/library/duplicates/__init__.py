"""Finding the files in a library that are copies of each other.

Start at `pairs.py`, which says what is reported. `photos.py` and `videos.py` each propose pairs and confirm them.
`decisions.py` remembers the pairs that a user dismissed.
"""
