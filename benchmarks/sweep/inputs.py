"""Made-up data that no model was tuned on."""

from typing import Any

import numpy as np
import pandas as pd
import polars as pl

FORMULA = "y ~ x1 + x2 + (x1 | shop)"


def forms_and_targets(n: int) -> tuple[dict[str, Any], dict[str | None, Any]]:
    rng = np.random.default_rng(n)
    z = rng.integers(4, size=n // 10).repeat(10)
    X = np.random.default_rng(1).normal(size=(4, 9))[z] + rng.standard_t(8, (n, 9))
    frame = pd.DataFrame(X).add_prefix("x")
    mixed = frame.iloc[:, :7].assign(
        town=np.array([f"town {k}" for k in range(6)])[z + rng.integers(3, size=n)],
        day=pd.Timestamp("2020") + pd.to_timedelta(range(n), "h"),
    )
    forms = {"array": X, "pandas": frame, "Polars": pl.from_pandas(frame)}
    forms |= {"pandas, mixed": mixed, "Polars, mixed": pl.from_pandas(mixed)}
    ends = rng.geometric(rng.beta(1 + z, 12))
    return forms, {
        None: None,
        "classes": np.array(list("abcd"))[z],
        "binary": z < 2,
        "numbers": np.sin(X[:, 0]) + X[:, 1] + rng.normal(0, 0.3, n),
        "durations": np.column_stack([ends.clip(max=24), ends <= 24]),
    }


def texts(n: int) -> list[str]:
    rng = np.random.default_rng(n)
    words = np.array([f"word{k}" for k in range(3000)])
    topics = np.array([rng.choice(3000, 1000, p=p) for p in rng.dirichlet([0.02] * 3000, 12)])
    themes = np.take_along_axis(rng.integers(12, size=(n, 2)), rng.integers(2, size=(n, 40)), 1)
    return [" ".join(row) for row in words[topics[themes, rng.integers(1000, size=(n, 40))]]]


def shops(n: int) -> pd.DataFrame:
    forms, targets = forms_and_targets(n)
    shop = np.random.default_rng(n).integers(n // 50, size=n)
    months, left = targets["durations"].T
    return forms["pandas, mixed"].assign(
        kind=targets["classes"],
        y=targets["numbers"] + np.sin(shop),
        shop=shop,
        months=months,
        left=left,
    )
