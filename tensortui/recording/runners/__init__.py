"""One runner for each backend: it runs a model, and records that run into a folder."""
