"""Where the ground changed between two dates, and from what to what."""
