"""Answering queries on one commit. Start at `calls`, which checks the arguments, and `queries`, which finds the plan.

The `planner` chooses a step for each segment. A `Plan` keeps those steps, and runs them in a `Workspace`, by one call
of the kernel in `driver`.
"""
