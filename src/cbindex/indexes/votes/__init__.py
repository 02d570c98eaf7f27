"""Approximate structures that pick candidates by votes, ranks or hashes. `medrank` is the shortest."""
