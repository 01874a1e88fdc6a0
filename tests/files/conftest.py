import pytest


@pytest.fixture
def saved(tmp_path):
    def save(content, name="edges.csv"):
        (tmp_path / name).write_bytes(content if isinstance(content, bytes) else content.encode())
        return tmp_path / name

    return save


@pytest.fixture
def pairs():
    """A graph's edges, as sorted pairs of names."""

    def of(graph):
        ends = zip(graph.sources, graph.indices, strict=True)
        return {tuple(sorted((graph.nodes[i], graph.nodes[j]))) for i, j in ends}

    return of
