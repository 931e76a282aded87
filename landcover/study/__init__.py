"""The comparison of balancing methods, with its statistics and its journal."""
