"""Checks one kernel against its contract."""
