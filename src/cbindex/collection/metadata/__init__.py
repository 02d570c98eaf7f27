"""The rows' metadata, and the `where=` filters on it.

Start at `columns`, which holds each field as its sorted distinct values (`keys`) and a code per row; `tables` keeps a
segment's columns. `filters` parses a filter into spans of `terms`, and `postings` finds the rows in a span.
To add an operator, add a line to `operators.OPERATORS`. `dates` says how a date is stored, `paths` what a dot means.
`frames` reads metadata that comes as a table.
"""
