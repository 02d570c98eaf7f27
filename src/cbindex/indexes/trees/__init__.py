"""The tree family: one flat-array tree and one walk, with a module for each way of building and bounding it."""
