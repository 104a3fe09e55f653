"""`chaoslab serve`: the reference job API by itself, on a real port."""
