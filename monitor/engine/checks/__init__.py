"""Checks report findings. They never open or close an incident."""
