"""Checks the tables, slots and cache of one group together."""
