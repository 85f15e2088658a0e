"""Pictures as lines of text. Glyphs carry the meaning, and colour only adds to it."""
