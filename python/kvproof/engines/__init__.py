"""Adapters for `check_manager` around engines that are installed. Each imports its engine."""
