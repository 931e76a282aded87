"""Several dates of one area, and the ways to combine them."""
