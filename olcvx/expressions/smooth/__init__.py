"""A tree as its smooth atoms, and the cone program that ties them together."""
