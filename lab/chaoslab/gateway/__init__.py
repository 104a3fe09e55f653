"""The reverse proxy in front of the server. It buffers, times out, refuses and counts requests."""

# Names a submit's operation. The gateway strips it, so no server ever sees it.
OPERATION_HEADER = "x-chaoslab-operation"
