"""Blind mutation of impl/ and kernels/, judged by `kvproof check`; see docs/mutation.md."""
