"""Files that we write for the user: slices, bundles, and the safe way to write any."""
