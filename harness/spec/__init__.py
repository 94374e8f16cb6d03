"""Declaring and finding pipelines, their schedules and their inputs."""
