"""The real classification sets, split the same way for every contender."""

import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from sklearn.model_selection import GroupKFold, KFold

DATA = Path(os.environ.get("TUNBRIDGE_DATA", Path(__file__).parents[2] / "shared" / "data"))


class Task(NamedTuple):
    file: str
    target: str = "class"
    group: str | None = None
    unused: tuple[str, ...] = ()


TASKS = {
    "adult": Task("classification/adult_train.csv.gz", "income"),
    "car": Task("classification/car.csv"),
    "credit_g": Task("classification/credit_g.csv"),
    "hillenbrand": Task(
        "classification/hillenbrand.csv",
        "vowel",
        "speaker",
        ("file", "Start", "End", "Center1", "Center2"),
    ),
    "kr_vs_kp": Task("classification/kr_vs_kp.csv"),
    "letter": Task("classification/letter.csv.gz"),
    "mushroom": Task("classification/mushroom.csv"),
    "nursery": Task("classification/nursery.csv.gz"),
    "pendigits": Task("classification/pendigits.csv.gz"),
    "penguins": Task("classification/penguins.csv", "species"),
    "peterson_barney": Task("classification/peterson_barney.csv", "vowel", "speaker"),
    "segment": Task("classification/segment.csv"),
    "sms_spam": Task("classification/sms_spam.csv", "label"),
    "soybean": Task("classification/soybean.csv"),
    "telco_churn": Task("survival/telco_churn.csv", "Churn", unused=("customerID",)),
    "titanic": Task("classification/titanic.csv", "survived"),
    "vote": Task("classification/vote.csv"),
}


class Split(NamedTuple):
    X: pd.DataFrame
    y: Any
    groups: Any
    X_test: pd.DataFrame
    y_test: Any


def _read(file: str) -> pd.DataFrame:
    return pd.read_csv(DATA / file, keep_default_na=False, na_values=["", " "])


def splits(name: str) -> Iterator[Split]:
    """The published split of adult and letter; otherwise five folds, keeping speakers whole."""
    task = TASKS[name]
    frame = _read(task.file)
    if name == "adult":
        n_train = len(frame)
        frame = pd.concat([frame, _read(task.file.replace("train", "test"))], ignore_index=True)
        folds = [np.split(np.arange(len(frame)), [n_train])]
    elif name == "letter":
        folds = [np.split(np.arange(len(frame)), [16_000])]
    elif task.group:
        folds = list(GroupKFold(5).split(frame, groups=frame[task.group]))
    else:
        folds = list(KFold(5, shuffle=True, random_state=0).split(frame))
    y = frame.pop(task.target).to_numpy(str)
    groups = frame.pop(task.group).to_numpy() if task.group else None
    X = frame.drop(columns=list(task.unused))
    for train, test in folds:
        own_groups = None if groups is None else groups[train]
        yield Split(X.iloc[train], y[train], own_groups, X.iloc[test], y[test])
