"""Whatever a run holds, it has a summary that counts every row, a digest and a figure."""

import io
import tempfile
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from lpmsim.analysis.tables import format_table
from tests.analysis.folders import grid, make_run

VALUES = {
    "n": [1, 10, 10**7],
    "h": [-1.0, 0.0, 1e-9, 0.5, None],
    "x": ["[0.1]", "[0.5]", "[0.1, 0.2]", "", None],
    "on": [True, False],
}
ESTIMATORS = ["b", ("c", {"q": 1}), ("c", {"q": 2.5}), ("c", {"q": "cv"}), ("d", {"q": None, "k": [1, 2]})]
OUTCOMES = [
    0.0,
    -3.0,
    1e-30,
    1.0,
    2.0,
    1e30,
    np.inf,
    np.nan,
    None,
    {},
    {"status": "skipped"},
    {"status": "failed"},
]


def some(values):
    return st.lists(st.sampled_from(values), min_size=1, max_size=3, unique_by=repr)


@pytest.mark.filterwarnings("error")
@settings(derandomize=True, deadline=None, max_examples=20)
@given(
    st.fixed_dictionaries({}, optional={key: some(v) for key, v in VALUES.items()}),
    some(ESTIMATORS),
    some(OUTCOMES),
    st.integers(1, 3),
    st.booleans(),
)
def test_any_run_can_be_shown(axes, estimators, outcomes, seeds, paired):
    rng = np.random.default_rng(0)
    versus = "a" if paired else None
    with tempfile.TemporaryDirectory() as folder:
        run = make_run(
            Path(folder),
            grid(**axes),
            lambda *cell: outcomes[rng.integers(len(outcomes))],
            ["a", *estimators],
            seeds,
        )
        table = run.summary(versus=versus, ci=0.9, rse=0.1)
        assert sum(table[status].to_numpy().sum() for status in ("ok", "skipped", "failed")) == len(run.table)
        tables = [table, run.summary(versus=versus, slope="n")] if "n" in table.column_names else [table]
        for each in tables:
            for format in ("table", "csv", "markdown"):
                assert len(format_table(each, format).splitlines()) == len(each) + 1 + (format == "markdown")
        wide = run.summary(["mse", "tau"], wide=True)
        assert len(format_table(wide).splitlines()) == len(wide) + 1 or not len(table)
        assert not len(table) or "tabular" in format_table(wide, "latex", width=2)
        assert len(run.digest().splitlines()) <= 24
        if len(table):
            run.plot(
                versus=versus,
                where={key: values[0] for key, values in list(axes.items())[2:]}
                if None not in outcomes
                else None,
            ).savefig(io.BytesIO(), dpi=30)
