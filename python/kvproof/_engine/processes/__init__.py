"""An engine's processes and threads, all in one thread, so that they take turns alike in each run."""
