"""Programs: plain functions that sample and observe, and the ways in which they are run."""
