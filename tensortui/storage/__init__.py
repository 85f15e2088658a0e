"""From bytes to numbers, by positioned reads."""
