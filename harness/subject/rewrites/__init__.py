"""Small passes, each from a serialized pipeline to another. `subject.py` puts them in order."""
