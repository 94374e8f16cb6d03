"""The regression gate: baselines, and what changed since they were written."""
