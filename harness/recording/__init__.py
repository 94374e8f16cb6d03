"""Runs an unchanged program, and collects the pipelines that it runs."""
