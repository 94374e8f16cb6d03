"""Searches for a fast schedule by the clock, and tells how it got there."""
