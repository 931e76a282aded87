"""Checking a finished map: drawing a sample of it, and comparing it with a reference."""
