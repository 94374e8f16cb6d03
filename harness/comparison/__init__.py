"""Compares schedules with each other: their results, costs and run times."""
