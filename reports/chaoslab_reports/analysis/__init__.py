"""What many judged runs say together, as data."""
