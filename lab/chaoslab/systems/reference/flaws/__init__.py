"""Mistakes that real servers make, laid around the reference server for a control to run on."""
