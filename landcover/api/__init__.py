"""The Python API: it takes Python's objects, and calls the workflows."""
