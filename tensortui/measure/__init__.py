"""From pairs to a table of figures. All reading of values for a verdict happens here."""
