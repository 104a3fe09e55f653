"""Folders of results on disk."""
