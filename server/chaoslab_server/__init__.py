"""The reference job API."""
