"""The target file, which describes someone else's job API. Nothing here opens a connection."""
