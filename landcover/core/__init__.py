"""The types that every stage shares: grids, scenes, legends and tiles."""
