"""The explorer. Keys change a frozen `View`; widgets draw the `Scene` that follows from it."""
