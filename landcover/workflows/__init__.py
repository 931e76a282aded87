"""One module for each command.

Each takes opened inputs, does the work, and returns a `core.summary.Result`.
"""
