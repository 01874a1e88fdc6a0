"""Estimating edge probabilities."""
