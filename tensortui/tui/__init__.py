"""The explorer. Keys change a frozen `State`; widgets draw the `Scene` that follows from it."""
