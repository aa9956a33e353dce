"""`tunbridge demo`."""

from pathlib import Path

import tunbridge as tb
from tunbridge.cli.classify import fit_and_show
from tunbridge.cli.terminal import check_outputs


def demo(
    *, save: Path | None = None, report: Path = Path("tunbridge-demo.html"), json: bool = False
) -> None:
    """Classify the Wisconsin breast cancer data that scikit-learn bundles, and write a report.

    Parameters
    ----------
    save
        Where to save the model.
    report
        Where to write the HTML report.
    json
        Print the results as JSON.
    """
    from sklearn.datasets import load_breast_cancer

    check_outputs([save, report], [])
    data = load_breast_cancer(as_frame=True)
    y = data.target.map(dict(enumerate(data.target_names.tolist()))).rename("diagnosis")
    title = "diagnosis in the Wisconsin breast cancer data"
    fit_and_show(tb.BayesClassifier(), data.data, y, None, None, title, save, report, json)
