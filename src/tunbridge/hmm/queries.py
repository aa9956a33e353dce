"""What can be asked of a fitted HMM."""

from collections.abc import Hashable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tunbridge.data.decoding import decode
from tunbridge.data.encoding import encode_sequences
from tunbridge.data.pieces import by_partition, collected
from tunbridge.data.ragged import Lists, Ragged, are_strings, read_each, read_sequences
from tunbridge.data.schema import Schema
from tunbridge.data.sequences import Sequences, bounds_of
from tunbridge.densities.base import TableModel, checked_log_densities
from tunbridge.dist.base import Distribution
from tunbridge.hmm.bookkeeping import clocks_of, require_order_of_clocks
from tunbridge.hmm.chain import Chain
from tunbridge.hmm.components import HiddenChains, SequenceFit
from tunbridge.hmm.decoding import safest_path
from tunbridge.hmm.forecast import Forecast
from tunbridge.hmm.known import read_states
from tunbridge.hmm.online import OnlineFilter
from tunbridge.hmm.trellis import Trellis
from tunbridge.runtime.errors import InputError
from tunbridge.runtime.kernel import Floats
from tunbridge.runtime.settings import Seed, one_of, whole_number

MOST_DRAWN_CELLS = 2**30


class Queries(TableModel):
    """Results for each step are arranged as `X` was: a list of sequences gives a list.

    Where a method takes `y`, it holds the states that are known, with None or NaN for the others.
    """

    columns: Any
    fit_: SequenceFit
    states_: NDArray[Any]
    fitted_on_lists_: bool
    """Whether lists of equal length are then sequences too, and not the steps of one."""

    def validate(self) -> None:
        if self.__sklearn_is_fitted__() and self.states_.shape != (self._model.emissions.size,):
            raise ValueError("its states do not match its emissions")

    @property
    def _model(self) -> HiddenChains:
        return self._fitted.components  # type: ignore[return-value]

    @property
    def _chain(self) -> Chain:
        return self._model.chains[0]

    @property
    def n_states_(self) -> int:
        return self._chain.size

    @property
    def start_(self) -> Floats:
        return self._chain.start.copy()

    @property
    def transition_(self) -> Floats:
        """Row `i` holds the chances of the state after state `i`."""
        return self._chain.transition.copy()

    @property
    def emission_(self) -> Any:
        """The distribution of a step, batched over the states.

        Where no one distribution covers the columns, this is `distributions_`.
        """
        return self._model.emissions.joint(self.fit_.schema)

    @property
    def distributions_(self) -> dict[Hashable, Distribution]:
        """Each column's own distribution, batched over the states."""
        return self._model.emissions.marginals(self.fit_.schema)

    @property
    def stationary_(self) -> Floats:
        """The long-run share of each state. Where that depends on the start, from `start_`."""
        return self._chain.stationary.copy()

    @property
    def durations_(self) -> Floats:
        """The mean number of steps in one stay in each state."""
        return self._chain.durations

    @property
    def n_iter_(self) -> int:
        """The EM steps taken on all the data, after the best start was chosen."""
        return self._fitted.n_iter

    @property
    def converged_(self) -> bool:
        return self._fitted.converged

    def _encoded(self, X: Ragged, schema: Schema, owner: str) -> Sequences:
        require_order_of_clocks(X, clocks_of(schema, self.columns))
        return encode_sequences(X, schema, owner)

    def _opened(self, X: Any, lengths: Any, y: Any = None) -> tuple[Ragged, Trellis]:
        schema = self._fitted.schema
        lists: Lists = "sequences" if self.fitted_on_lists_ else None
        if lengths is None and are_strings(X) and _are_spelled(X, schema):
            X = read_each(list(X))
        ragged = read_sequences(X, lengths, lists, schema.n_modelled)
        sequences = self._encoded(ragged, schema, type(self).__name__)
        known = read_states(y, ragged, self.n_states_, self.states_)[1]
        return ragged, self._model.trellis(sequences, known=known)

    @by_partition
    def score_samples(self, X: Any, y: Any = None, lengths: Any = None) -> Floats:
        """The log likelihood of each sequence, jointly with any known states."""
        return _log_likelihoods(self._opened(X, lengths, y)[1])

    def score(self, X: Any, y: Any = None, lengths: Any = None) -> float:
        """The total log likelihood."""
        return float(collected(self.score_samples(X, y, lengths)).sum())

    def bic(self, X: Any, y: Any = None, lengths: Any = None) -> float:
        """The Bayesian information criterion, with steps as the sample size. Lower is better."""
        trellis = self._opened(X, lengths, y)[1]
        if not trellis.sequences.steps.n_rows:
            raise InputError("X has no steps.")
        penalty = self._model.n_parameters * np.log(trellis.sequences.steps.n_rows)
        return float(penalty - 2 * _log_likelihoods(trellis).sum())

    def forward(self, X: Any, lengths: Any = None) -> Any:
        """Steps by states: log p(steps up to and including this, state)."""
        ragged, trellis = self._opened(X, lengths)
        return ragged.packed(checked_log_densities(trellis.sequences, trellis.log_forward()))

    def backward(self, X: Any, lengths: Any = None) -> Any:
        """Steps by states: log p(later steps | state)."""
        ragged, trellis = self._opened(X, lengths)
        return ragged.packed(checked_log_densities(trellis.sequences, trellis.log_backward()))

    @by_partition
    def filter(self, X: Any, lengths: Any = None, *, y: Any = None) -> Any:
        """Steps by states: the probabilities given this step and those before it."""
        ragged, trellis = self._opened(X, lengths, y)
        return ragged.packed(trellis.filtered())

    @by_partition
    def smooth(self, X: Any, lengths: Any = None, *, y: Any = None) -> Any:
        """Steps by states: the probabilities given the whole sequence, later steps included."""
        ragged, trellis = self._opened(X, lengths, y)
        return ragged.packed(trellis.smoothed())

    predict_proba = smooth

    def decode(
        self, X: Any, lengths: Any = None, *, method: str = "viterbi", y: Any = None
    ) -> tuple[float, Any]:
        """A path of states, after its log joint probability with `X`.

        `"viterbi"` gives the most probable path. `"posterior"` gives the possible path with the
        most steps expected to be right.
        """
        one_of("method", method, ["viterbi", "posterior"])
        ragged, trellis = self._opened(X, lengths, y)
        log_joint, path = trellis.best_path() if method == "viterbi" else safest_path(trellis)
        return log_joint, ragged.packed(self.states_.take(path))

    @by_partition
    def predict(self, X: Any, lengths: Any = None) -> Any:
        """The most probable path."""
        return self.decode(X, lengths)[1]

    def fit_predict(self, X: Any, y: Any = None, lengths: Any = None) -> Any:
        return self.fit(X, y, lengths).decode(X, lengths, y=y)[1]

    def sample_paths(
        self, X: Any, n: int = 1, lengths: Any = None, *, y: Any = None, random_state: Seed = None
    ) -> Any:
        """Draws by steps: `n` paths from the posterior."""
        ragged, trellis = self._opened(X, lengths, y)
        if whole_number("n", n) * ragged.steps.n_rows > MOST_DRAWN_CELLS:
            raise InputError(f"The paths would pass {MOST_DRAWN_CELLS:,} cells. Draw fewer.")
        paths = self.states_.take(trellis.drawn_paths(n, self._generator(random_state)))
        packed = ragged.packed(paths.T)
        return [one.T for one in packed] if isinstance(packed, list) else packed.swapaxes(-1, -2)

    def forecast(self, X: Any, steps: int = 1, lengths: Any = None, *, y: Any = None) -> Forecast:
        """The `steps` steps after `X`, or after each of its sequences."""
        ragged, trellis = self._opened(X, lengths, y)
        first = trellis.predicted_next()
        first = first[0] if ragged.packing == "joined" and lengths is None else first
        return Forecast(first, steps, self._chain, self._model.emissions, self.fit_.schema)

    def online(self, X: Any = None) -> OnlineFilter:
        """A filter for live data, which has seen the steps `X` so far."""
        entering = self._chain.entering[0, : self.n_states_]
        live = OnlineFilter(self.fit_, clocks_of(self.fit_.schema, self.columns), entering.copy())
        if X is not None:
            live.extend(X)
        return live

    def sample(self, n: int = 1, random_state: Seed = None) -> tuple[Any, NDArray[Any]]:
        """A new sequence of `n` steps, and its states."""
        rng = self._generator(random_state)
        path = self._chain.walk(whole_number("n", n, least=0), rng)
        steps = self._model.emissions.sample(self.fit_.schema, path, rng)
        return decode(Sequences(steps, bounds_of([n])))[0], self.states_[path]


def _are_spelled(strings: Any, schema: Schema) -> bool:
    """Whether they are sequences, being longer than the single characters that are the labels."""
    labels = [label for levels in schema.levels.values() for label in levels]
    single = schema.n_modelled == 1 and all(isinstance(c, str) and len(c) == 1 for c in labels)
    return bool(labels) and single and len(next(iter(strings))) > 1


def _log_likelihoods(trellis: Trellis) -> Floats:
    return checked_log_densities(trellis.sequences, trellis.log_likelihoods())
