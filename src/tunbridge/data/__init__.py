"""From arrays, frames and files to the typed blocks that models read, and back."""
