"""The explorer. Keys change a frozen `State`; `draw` shows the `Scene` that follows from it."""
