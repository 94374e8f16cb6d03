"""A schedule as data: its model, its directives, its names and its printers."""
