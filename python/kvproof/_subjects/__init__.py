"""Loads and calls the code under test, in this process or in a worker."""
