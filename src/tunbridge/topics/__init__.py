"""Topic models: LDA, the hierarchical Dirichlet process, and trees of topics."""
