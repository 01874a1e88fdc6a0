"""Predicting the labels of nodes."""
