"""Adding files to a library.

Start at `adding.py`, which takes the files that `scanning.py` lists, reads those that changed with `readers.py`, and
commits them. `videos.py` is the reader of videos.
"""
