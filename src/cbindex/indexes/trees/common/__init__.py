"""What the trees share. Start at `family`, the base class, and `tree`, the stored arrays.

`transform` gives the float32 coordinates. Builds group rows with `runs`, `splits` and `keys`. A search is `walk`, which
keeps its queue in `frontier` and scores 16 entries at a time with `blocks`.
"""
