"""From the description of a scene to its pixels."""
