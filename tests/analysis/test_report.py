import base64
import csv
import gzip
import shutil
from html.parser import HTMLParser
from pathlib import Path

import pytest

import lpmsim
from lpmsim import InputError, Metric
from lpmsim.analysis import report
from tests.analysis.folders import grid, make_run, noisy

MARKUP = '<script>"&'


class Page(HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.tags, self.text = [], ""
        self.feed(path.read_text(encoding="utf-8"))

    def handle_starttag(self, tag, attributes):
        self.tags.append((tag, dict(attributes)))

    def handle_data(self, data):
        self.text += data

    def download(self):
        [link] = [attributes for _, attributes in self.tags if "download" in attributes]
        return base64.b64decode(link["href"].partition(",")[2])


def test_a_report_stands_alone_and_users_text_stays_text(tmp_path):
    def outcome(point, label, seed):
        return {"status": "failed", "reason": f"because {MARKUP}"} if seed == 0 else 1.0 + seed

    run = make_run(
        tmp_path,
        grid(**{MARKUP: [MARKUP, "other"]}),
        outcome,
        [MARKUP, ("b", {"q": MARKUP}), "c", "d"],
        metrics=[Metric(f"m{MARKUP}", "lower")],
        model=MARKUP,
        name=MARKUP,
        description=MARKUP,
        names={"c": {"math": rf"\bad{MARKUP}"}, "d": {"math": "x<y"}, "b": MARKUP},
    )
    page = Page(run.report())
    assert "script" not in {tag for tag, _ in page.tags}
    links = [
        value for _, each in page.tags for key, value in each.items() if key in ("src", "srcset", "href")
    ]
    assert all(link.startswith(("data:", "#")) for link in links)
    assert f"2failed{MARKUP}because {MARKUP}" in page.text
    lines = list(csv.DictReader(page.download().decode().splitlines()))
    assert [float(line["mean"]) for line in lines] == run.summary()["mean"].to_pylist()


def test_a_released_folder_has_a_report_with_a_figure_and_versions(tmp_path):
    folder = shutil.copytree(Path(__file__).parents[1] / "results/format-1/graphon", tmp_path / "run")
    run = lpmsim.load(folder)
    page = Page(run.report(tmp_path / "r.html"))
    assert "lpmsim = 0.1.0" in page.text
    assert any(tag == "img" for tag, _ in page.tags)


def test_a_long_summary_is_cut_to_its_room_and_says_so(tmp_path, monkeypatch):
    monkeypatch.setattr(report, "CSV_BYTES", 4000)
    page = Page(make_run(tmp_path, grid(n=range(300)), noisy(), seeds=2).report())
    lines = gzip.decompress(page.download()).splitlines()
    assert len(page.download()) <= 4000
    assert f"the first {len(lines) - 1} lines of 600" in page.text
    assert "the first 200 of 300 grid points" in page.text


def test_long_labels_shorten_the_tables_rather_than_swell_the_file(tmp_path, monkeypatch):
    monkeypatch.setattr(report, "MOST_BYTES", 200_000)
    points = grid(text=[f"{number}{'&' * 190}" for number in range(200)])
    path = make_run(tmp_path, points, noisy(), ["a"], seeds=1).report()
    assert path.stat().st_size < 200_000
    assert "of 200 grid points" in Page(path).text


def test_only_an_unedited_report_is_replaced_and_an_empty_run_has_one(tmp_path):
    run = make_run(tmp_path, grid(n=[1, 2]), lambda *cell: None, planned_rows=16)
    path = run.report()
    assert "0 of 16 rows" in Page(run.report()).text
    path.write_bytes(path.read_bytes() + b"<p>my notes")
    with pytest.raises(InputError, match="not an unedited lpmsim report"):
        run.report()
