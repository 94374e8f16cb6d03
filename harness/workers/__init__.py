"""The processes that run user code and Halide."""
