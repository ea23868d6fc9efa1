"""Runs and proves Triton kernels. Only `front_end` knows Triton's private parts."""
