"""Threads, compiled kernels, progress and errors: what every model runs on."""
