"""How the result of `assess` is shown: as a summary, as a page, and as JSON or a spreadsheet."""
