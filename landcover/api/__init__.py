"""The functions of the `landcover` namespace. Each turns its arguments into those of one workflow."""
