"""A model that was trained to tell labels apart is named as such wherever its results go."""

import pytest

from tests.flows.train_helpers import shifted_shapes, write_store
from tw_storage import open_aligned

WARNING = "trained to tell the labels apart"


@pytest.mark.parametrize("classify", [False, True])
def test_the_store_and_the_report_say_so_and_compare_refuses(cli, tmp_path, monkeypatch, classify):
    monkeypatch.chdir(tmp_path)
    write_store("series", *shifted_shapes(40))
    cli("train", "series", "--out", "model", "--steps", 5, *["--classify"] * classify)
    cli("align", "series", "--model", "model", "--out", "aligned")
    cli("report", "aligned")
    page = (tmp_path / "report.html").read_text()

    assert open_aligned("aligned").attrs["classify"] is classify
    assert ("Amplitude: p = " in page) is not classify
    compared = cli("query", "compare", "aligned", "--by", "label", status=int(classify))
    for said in page, compared, cli("info", "aligned"), cli("info", "model"):
        assert (WARNING in said) is classify
