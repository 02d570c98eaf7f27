"""Photo retrieval: its quality and its speed. `__main__` lists the measures."""
