"""Readers for the data sets."""
