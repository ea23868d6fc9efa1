"""Proves an address formula."""
