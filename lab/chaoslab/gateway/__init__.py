"""The reverse proxy in front of the server. It buffers, times out, refuses and counts requests."""

# Names a submit's operation. The gateway strips it, so no server ever sees it.
OPERATION_HEADER = "x-chaoslab-operation"
# Likewise, where a request's URL does not say what it is: "setup 0", or a route and a job's ID.
ABOUT_HEADER = "x-chaoslab-about"
# Tells the lab's own server the operation of a user's client's submit, whatever its body says.
MAKES_FOR_HEADER = "x-chaoslab-makes-for"
