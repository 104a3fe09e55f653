"""Someone else's job API: the file that describes it, and how the lab talks to it."""
