"""The sizes past which a request is refused. docs/server.md lists them."""

UPLOAD_BYTES = 64 << 20
JSON_BYTES = 16 << 20
PICTURE_HITS = 1000
EXAMPLES = 100  # positive, and as many negative
FILES_PER_PAGE = 500
K = 10_000
QUERIES = 1024
VECTOR_HITS = 250_000  # in one answer
WRITTEN_ROWS = 10_000
PENDING_REQUESTS = 64
QUEUE_SECONDS = 20  # the longest wait for a free core
SILENT_SECONDS = 30  # the longest pause in an upload
