"""Where the ground changed over two dates or more, when, and from what to what."""
