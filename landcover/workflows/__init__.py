"""The flow of each command, in order, over arrays from the science packages and files from `io`."""
