"""The parts of `cbindex.evaluation.compare`. Start at `contender`, the interface of whatever is measured.

`loading` makes a `problem`, and `answers` solves it exactly. A `trial` then builds and times one contender: one of
cbindex's `structures`, or one of the `peers`. Its points make up the `results`, which `report` and `curves` show.
"""
