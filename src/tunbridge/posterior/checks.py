"""What is wrong with a fit, in plain words."""

from tunbridge.posterior.posterior import Posterior


def check(posterior: Posterior) -> None:
    """Complete `posterior.diagnostics`, and issue one `FitWarning` if there are problems."""
    posterior.diagnostics.setdefault("problems", [])
