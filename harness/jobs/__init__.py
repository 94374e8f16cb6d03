"""What a worker can be asked to do. `kinds.py` is for the parent, and the rest for the worker."""
