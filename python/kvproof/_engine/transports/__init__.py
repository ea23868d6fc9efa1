"""What carries bytes between engines, inside one process."""
