"""Writes a failure as a test of its own."""
