"""A posterior in ArviZ's form."""

from typing import Any

from tunbridge.posterior.posterior import Posterior


def to_arviz(posterior: Posterior, log_likelihood: bool) -> Any:
    try:
        import arviz
    except ImportError as error:
        raise ImportError("to_arviz needs ArviZ: pip install 'tunbridge[arviz]'") from error

    groups = {
        "posterior": posterior.draws,
        "sample_stats": posterior.sample_stats,
        "observed_data": posterior.observed,
    }
    if log_likelihood and posterior.is_attached:
        groups["log_likelihood"] = posterior.log_likelihood()
    groups = {name: arrays for name, arrays in groups.items() if arrays}
    converted = (
        arviz.from_dict(**groups) if arviz.__version__.startswith("0.") else arviz.from_dict(groups)
    )
    converted.attrs.update(inference_library="tunbridge", inference_method=posterior.method)
    return converted
