"""Reads and rewrites a serialized pipeline. Only a worker runs this code."""
