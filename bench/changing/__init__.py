"""A store that changes, and a new filter on each query. `stores` puts cbindex and its peers behind one interface."""
