"""A model of the perception networks, for fast flights. The tracking and the skills are the real ones."""
