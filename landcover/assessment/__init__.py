"""Accuracy, areas, sampling designs and rank statistics, on arrays."""
