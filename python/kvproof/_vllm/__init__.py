"""Runs vLLM as it is deployed. `platform.install` comes before any other import."""
