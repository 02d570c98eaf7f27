"""The rows' metadata, and the `where=` filters on it.

Start at `columns`, which stores each field as its sorted distinct values (`keys`) and a code per row. `filters` parses
a filter and evaluates it on those columns, with `paths` for dotted names. To add an operator, add a line to
`operators.OPERATORS`. `dates` says how a date is stored, and `terms` which values count as equal.
"""
