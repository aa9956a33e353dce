"""A fitted model in plain words."""

from tunbridge.data.schema import Form
from tunbridge.densities.base import TableModel
from tunbridge.densities.mixing import MixtureFamily, Mixtures
from tunbridge.densities.product import ProductFamily

_COVARIANCES = {
    "diag": "independent columns",
    "spherical": "independent columns of one variance",
    "full": "correlated numeric columns",
    "tied": "correlated numeric columns (one shared covariance)",
}


def describe(model: TableModel) -> str:
    family, components = model.fit_.family, model.fit_.components
    words = []
    while isinstance(family, MixtureFamily) and isinstance(components, Mixtures):
        if components.sizes.max() > 1:
            words.append(f"a mixture of {components.sizes.max()} components with")
        family, components = family.inner, components.inner
    if not isinstance(family, ProductFamily):
        words.append("another library's density")
    elif not len(family.schema.columns_of(*Form.REALS.value)):
        words.append(_COVARIANCES["diag"])
    elif family.rules.edges is not None:
        words.append("independent columns, numbers as histograms")
    else:
        words.append(_COVARIANCES[family.rules.covariance])
    if hasattr(model, "classes_"):
        words.insert(0, "for each class,")
    calibrated = "; calibrated" if getattr(model, "calibration_", None) else ""
    return " ".join(words) + calibrated
