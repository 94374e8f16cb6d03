"""All that depends on Halide's version. Only a worker runs Halide through it."""
