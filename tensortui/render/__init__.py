"""From data to text and styled spans."""
