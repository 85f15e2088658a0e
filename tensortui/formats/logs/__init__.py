"""What debug helpers print. A log is indexed once; its numbers are parsed when they are read."""
