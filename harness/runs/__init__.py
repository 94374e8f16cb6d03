"""Tracing a pipeline or loading a trace, for the commands and for `import harness` alike.

These import numpy and OpenCV late, so that both load while a worker compiles, or not at all.
"""
