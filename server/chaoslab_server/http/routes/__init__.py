"""The API's routes. Each is async, or Quart would run it in a thread."""
