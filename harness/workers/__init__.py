"""Runs user code and Halide in worker processes, and captures their traces."""
