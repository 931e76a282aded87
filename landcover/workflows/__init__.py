"""One module for each command. It takes opened inputs, does the work, and returns a `core.summary.Result`."""
