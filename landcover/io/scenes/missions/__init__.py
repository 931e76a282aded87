"""The rules of each satellite mission: file names, band numbers, scales and quality bands."""
