"""Making dumps: writers for users' own programs, runners of models, and the replay."""
