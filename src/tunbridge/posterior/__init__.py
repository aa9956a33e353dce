"""The one result type of every approximate method, and its diagnostics. Free of JAX."""
