"""`graph`: a proximity graph, the default for single approximate queries. Start at `graph`."""
