"""The factors of a product density: one for each form that columns take."""
