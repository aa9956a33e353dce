"""A program's terms with its discrete unknowns summed out."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from tunbridge.dist.arrays import Array
from tunbridge.programs.dependence import Entangled, scopes, widened
from tunbridge.programs.elimination import Elimination
from tunbridge.programs.faults import Untraceable
from tunbridge.programs.layout import Layout
from tunbridge.programs.staging import Staged
from tunbridge.runtime.errors import quoted

_MOST_CELLS = 2**26


class Marginal:
    """`terms` takes a point and then the discrete values, and gives arrays by kind and name."""

    def __init__(self, terms: Staged, unknowns: Layout) -> None:
        self._terms = terms
        try:
            found = jax.tree.leaves(scopes(terms, {terms.inputs[-1]: np.arange(unknowns.size)}))
            width = max(scope.shape[-1] for scope in found)
            rows = np.concatenate([widened(scope, width).reshape(-1, width) for scope in found])
            self._elimination = Elimination(rows, unknowns.n_values, _MOST_CELLS // terms.cells)
        except Entangled:
            names = quoted(site.draw_name for site in unknowns.sites)
            raise Untraceable(
                f"Too many values of {names} act together to be summed out. "
                'Use method="mh", or tb.dist.Mixture or tb.dist.HiddenMarkov in their place.'
            ) from None

    def _by_run(self, *point: Array) -> dict[str, Any]:
        return jax.vmap(lambda choices: self._terms.bound(*point, choices))(
            self._elimination.choices
        )

    def density(self, *point: Array) -> dict[str, Array]:
        terms = self._by_run(*point)
        before_data = terms | {"likelihood": jax.tree.map(jnp.zeros_like, terms["likelihood"])}
        return {
            "total": self._elimination.log_total(_side_by_side(terms)),
            "prior": self._elimination.log_total(_side_by_side(before_data)),
            "jacobian": sum((runs[0].sum() for runs in terms["jacobian"].values()), 0.0),
        }

    def draw(self, uniforms: Array, *point: Array) -> Array:
        return self._elimination.draw(_side_by_side(self._by_run(*point)), uniforms)


def _side_by_side(terms: Any) -> Array:
    return jnp.concatenate([runs.reshape(len(runs), -1) for runs in jax.tree.leaves(terms)], axis=1)
