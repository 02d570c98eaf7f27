"""Collections: rows, ids and metadata in immutable segments, and the planning of searches over them."""
