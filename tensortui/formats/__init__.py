"""One reader per format, and the scan that turns a path into a dump."""
