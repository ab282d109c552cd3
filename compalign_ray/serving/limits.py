"""What one request may ask of the server."""

MAX_BODY_BYTES = 4_000_000
MAX_ROWS = 1000
MAX_CELL_CHARACTERS = 100_000
MAX_EXPLAINED_CHARACTERS = 10_000
"""In all the rows of a request with `explain`, which predicts each of them dozens of times."""
MAX_OPEN_REQUESTS = 512
BODY_SECONDS = 20
"""The time that a client has to send its body."""

LIMITS = {
    "body_bytes": MAX_BODY_BYTES,
    "rows": MAX_ROWS,
    "cell_characters": MAX_CELL_CHARACTERS,
    "explained_characters": MAX_EXPLAINED_CHARACTERS,
    "open_requests": MAX_OPEN_REQUESTS,
    "body_seconds": BODY_SECONDS,
}
"""The limits as `GET /health` states them."""
