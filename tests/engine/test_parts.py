import pyarrow as pa
import pytest

from lpmsim import InputError
from lpmsim.engine import store as parts
from lpmsim.engine.store import part_paths, read_manifest, read_rows


def test_a_week_of_writes_leaves_few_parts_and_each_row_once(tmp_path, monkeypatch):
    clock = iter(range(0, 7 * 86400 + 1, 1008))
    monkeypatch.setattr(parts.time, "monotonic", lambda: next(clock))
    writer = parts.PartWriter(tmp_path)
    for number in range(600):
        writer.write(pa.table({"seed": [number]}))
    assert read_rows(tmp_path)["seed"].to_pylist() == list(range(600))
    assert len(part_paths(tmp_path)) < 100
    assert {path.name for path in tmp_path.iterdir()} == {"results"}


@pytest.mark.parametrize(("content", "message"), [('{"format": 999}', "newer lpmsim"), ("{", "damaged")])
def test_a_manifest_that_cannot_be_used(tmp_path, content, message):
    (tmp_path / "run.json").write_text(content)
    with pytest.raises(InputError, match=message):
        read_manifest(tmp_path)
