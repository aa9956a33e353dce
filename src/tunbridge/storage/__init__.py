"""Saving and loading models: arrays and JSON, never code."""
