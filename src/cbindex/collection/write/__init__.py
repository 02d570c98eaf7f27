"""Changing a collection. Start at `writer`: a small write is one record of the log, and a large one a new segment.

The rest happens outside the write lock. The `policy` says which job is due, the `worker` runs it in the background, and
`jobs` does it: `building` and `indexing` make a segment, and `publishing` puts it in the manifest.
"""
