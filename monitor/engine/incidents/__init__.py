"""From what the checks find to the events that people read."""
