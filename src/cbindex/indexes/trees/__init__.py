"""Exact trees for rows of few dimensions, one to a module.

Most only say how rows are grouped and bounded; `common` stores and searches the result. Start at `srtree`.
"""
