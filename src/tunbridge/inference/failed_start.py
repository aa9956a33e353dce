"""Why a target's density or gradient is not finite at a position."""

import jax
import numpy as np

from tunbridge.programs.target import Target
from tunbridge.runtime.errors import InputError
from tunbridge.runtime.kernel import Floats

_NO_START = "No starting point has a finite density"


def failure_at(target: Target, position: Floats) -> InputError:
    details = target.joint.pick(lambda outputs: (outputs["terms"], outputs["parameters"]))
    total = target.density.pick(lambda outputs: outputs["total"])
    point = position, target.centring, target.rows
    with jax.enable_x64():
        terms, rules = jax.device_get(jax.jit(details.bound)(*point, target.first_removed))
        value, gradient = jax.device_get(jax.jit(jax.value_and_grad(total.bound))(*point))
    for name, site in target.survey.sites.items():
        if broken := [rule for rule, holds in rules.get(name, {}).items() if not holds.all()]:
            return InputError(
                f"{_NO_START}: in the distribution of {name!r}, {broken[0]}. Is a prior too wide, "
                "or a predictor missing?"
            )
        own = sum(np.sum(by_name[name]) for by_name in terms.values() if name in by_name)
        if not (np.isfinite(own) or np.isfinite(value)):
            cause = " Its data may lie outside its support." * (site.role == "observed")
            return InputError(f"{_NO_START}: that of {name!r} is {own}.{cause} Try init=.")
    name = target.continuous.owner(int(np.argmin(np.isfinite(gradient)))).draw_name
    return InputError(
        f"No starting point has a finite gradient: that in {name!r} is not. Look for a root or a "
        "log of 0, or a NaN in the unused side of np.where."
    )
