"""What a collection holds: immutable segments, listed by a `manifest`, and a `log` of the small writes since.

Start at `contents`, which plays the log over the segments. The log's rows form one more segment, the `tail`.
"""
