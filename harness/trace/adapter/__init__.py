"""The guesses that two kinds of trace need: those from Halide alone, and those of format 1.

A trace of today's format says all of this outright, and uses nothing here.
"""
