"""An engine's processes and threads, all in one thread, so they take turns alike in each run."""
