"""Turns pipelines into lessons: a static site, and the same as Markdown."""
