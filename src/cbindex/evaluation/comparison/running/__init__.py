"""Building and timing contenders. Start at `schedule`, which gives them turns.

A `sweep` knows what one contender still lacks under one workload. A `trial` measures that, in one of the `hosts`, by
`passes` over the queries and a `clock` that leaves compilation out. `blas` keeps the peers at their full speed.
"""
