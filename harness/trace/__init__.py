"""Reads Halide traces, text or binary, into columns."""
