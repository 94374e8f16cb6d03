"""Redraws a pipeline in the browser whenever it is saved. `docs/watch.md` describes it."""
