import jax
import numpy as np
import pytest

from tunbridge.programs.effects import gaussian_effects
from tunbridge.programs.program import Program
from tunbridge.programs.survey import Survey
from tunbridge.programs.target import Target


@pytest.fixture
def density_of():
    """A program's target, and its log density and gradient as a function of a position."""

    def build(function, *args, integrate=False):
        survey = Survey(Program(function, args))
        target = Target(survey, effects=gaussian_effects(survey) if integrate else {})
        staged = target.density

        def total(position):
            return staged(staged.numbers, position, target.centring, target.rows)["total"]

        def evaluate(position):
            with jax.enable_x64():
                value, slope = jax.jit(jax.value_and_grad(total))(np.array(position, float))
            return float(value), np.asarray(slope)

        return target, evaluate

    return build
