"""The writers that users put into their own programs."""
