"""What the keys do. Most are pure functions from a scene to the next state."""
