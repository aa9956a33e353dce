"""`tunbridge demo`."""

from pathlib import Path

import tunbridge as tb
from tunbridge.cli.classify import show
from tunbridge.cli.outputs import check_outputs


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

    from tunbridge.classify.evaluation import Evaluation

    check_outputs([save, report], [])
    data = load_breast_cancer(as_frame=True)
    y = data.target.map(dict(enumerate(data.target_names.tolist()))).rename("diagnosis")
    title = "diagnosis in the Wisconsin breast cancer data"
    model = tb.BayesClassifier().fit(data.data, y)
    evaluation = Evaluation.by_cross_validation(model, data.data, y)
    show(model, data.data, y, [evaluation], title, save, report, json)
