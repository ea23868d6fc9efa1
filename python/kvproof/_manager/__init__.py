"""Checks a cache manager through its adapter."""
