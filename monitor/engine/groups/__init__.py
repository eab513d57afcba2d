"""Hosts that do the same job, judged together and against each other."""
