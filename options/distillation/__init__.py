"""Turning a trained edge into data, and the data into one small network."""
