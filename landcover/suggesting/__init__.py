"""Where to label next, and what the answers say of the map's accuracy."""
