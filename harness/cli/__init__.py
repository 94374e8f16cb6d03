"""The command line: a file per command, with no logic of its own."""
