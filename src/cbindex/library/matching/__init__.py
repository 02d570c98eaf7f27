"""Comparing a picture or a video with the candidates that an index proposes. Search and duplicates both use it.

`pictures.py` verifies keyframes by geometry. `footage.py` finds the stretches that two videos share.
"""
