"""From a scene to lines of styled text. These draw, and decide nothing."""
