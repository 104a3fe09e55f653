"""The edge in front of the server. It buffers, times out, refuses, and witnesses every request."""

# Names a submit's operation. The gateway strips it, so no server ever sees it.
OPERATION_HEADER = "x-chaoslab-operation"

# Browsers take heads up to this size, and real cookies do pass h11's own limit.
MOST_HEAD_BYTES = 256 << 10
