import base64
import re
from xml.etree import ElementTree

import pytest

import tunbridge as tb


@pytest.fixture
def page_and_figures(tmp_path):
    """Write a report, and return its HTML and the text in each of its images."""

    def page_and_figures(model, *rows):
        tb.report(model, tmp_path / "report.html", *rows)
        page = (tmp_path / "report.html").read_text()
        images = re.findall(r'src="data:image/svg\+xml;base64,([^"]+)"', page)
        trees = (ElementTree.fromstring(base64.b64decode(image)) for image in images)
        return page, [" ".join(tree.itertext()) for tree in trees]

    return page_and_figures
