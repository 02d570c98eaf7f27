"""Answering queries: choosing how each segment is searched, and running that. Start at `searcher`."""
