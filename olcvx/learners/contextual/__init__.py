"""Decisions from features: forecast the round, correct the forecast, and act on it."""
