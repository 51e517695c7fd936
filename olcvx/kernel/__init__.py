"""Compiled numerics on flat arrays. A declaration is data here, and nothing is compiled for it."""
