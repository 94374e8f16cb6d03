"""Compares schedules with each other, and with their baselines."""
