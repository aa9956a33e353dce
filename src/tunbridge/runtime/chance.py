"""Random numbers for kernels. Each is a function of a seed and a counter, so needs no state."""

import numpy as np

from tunbridge.runtime.kernel import inlined


@inlined
def uniform(seed: int, counter: int) -> float:
    """In [0, 1): SplitMix64's output after `counter` steps from `seed`."""
    bits = np.uint64(seed) + np.uint64(counter) * np.uint64(0x9E3779B97F4A7C15)
    bits = (bits ^ (bits >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    bits = (bits ^ (bits >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return float(np.int64((bits ^ (bits >> np.uint64(31))) >> np.uint64(11)) * 2.0**-53)


def new_seed(rng: np.random.Generator) -> int:
    return int(rng.integers(2**63))
