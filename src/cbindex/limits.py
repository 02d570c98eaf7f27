"""The sizes past which input is refused. Each lies well above real use; docs/limits.md lists them."""

DENSE_DIM = 65_536
SPARSE_DIM = 2**31 - 1
WEIGHTED_SPARSE_DIM = 2**26  # idf keeps a number per column
PAYLOAD_BYTES = 256
MAGNITUDE = 1e150  # its square still fits in float64
HITS = 100_000_000  # in one call: queries times k, or all that a range finds
FILTER_DEPTH = 16
METADATA_FIELDS = 1024
METADATA_DEPTH = 100  # far less than Python's stack, so that a value can be read from anywhere
BLOB_BYTES = 2**30 - 1
