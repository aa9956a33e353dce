"""Polls before the US election of 1988, with five crossed sets of effects."""

import numpy as np

import tunbridge as tb
from tunbridge import dist


def model(black, female, v_prev_full, age, edu, age_edu, state, region_full, y=None):
    X = np.column_stack([np.ones(len(black)), black, female, black * female, v_prev_full])
    logits = X @ tb.sample("beta", dist.Normal(0, 10), shape=5)
    groups = {"age": age, "edu": edu, "age_edu": age_edu, "state": state, "region": region_full}
    scales = tb.sample("scales", dist.HalfNormal(1), shape=len(groups))
    for (name, codes), scale in zip(groups.items(), scales, strict=True):
        effects = tb.sample(f"by_{name}", dist.Normal(0, scale), shape=codes.max())
        logits += effects[codes - 1]
    tb.observe("y", dist.Bernoulli(logits=logits), y)
