"""The default search against its peers. Start with `make_sets`, which makes the data that the others read."""
