"""Finding the files in a library that are copies of each other.

Start at `pairs.py`, which says what is reported, then `survey.py`, which runs a search. `photos/` and `videos.py` each
propose pairs and judge them. `verdicts.py` remembers what was judged, and `decisions.py` what a user dismissed.
`groups.py` chooses the files to keep.
"""
