"""Adjacency matrices in Matrix Market and .npz files."""

from io import BytesIO
from pathlib import Path
from typing import Any
from zipfile import ZipFile

import numpy as np

from lpmsim.core.errors import InputError
from lpmsim.files.edges import Edges
from lpmsim.files.source import MAX_BYTES, MAX_NODES, MAX_ROWS, check_limit, parsing, read_bytes, read_text


def read_matrix_market(path: Path) -> Edges:
    """Nodes are named 1 to n, as the file numbers them."""
    from scipy.io import mminfo, mmread

    content = (read_text(path).strip() + "\n").encode()
    with parsing("Matrix Market"):
        rows, columns, entries, *_ = mminfo(BytesIO(content))
        _check_shape((rows, columns))
        check_limit(entries, MAX_ROWS, "entries")
        if entries > 2 * len(content):
            raise InputError(f"its header promises {entries:,} entries, more than the file can hold")
        return _edges(mmread(BytesIO(content), spmatrix=False), first_name=1)


def read_npz(path: Path) -> Edges:
    """A sparse matrix saved by SciPy, or one array saved by NumPy. Nodes are named 0 to n - 1."""
    from scipy.sparse import load_npz

    content = read_bytes(path)
    with parsing(".npz"):
        members = ZipFile(BytesIO(content)).infolist()
        check_limit(sum(member.file_size for member in members), MAX_BYTES, "unpacked bytes")
        arrays = np.load(BytesIO(content), allow_pickle=False)
        if len(arrays) != 1 and "format" not in arrays:
            raise InputError(
                f"it holds the arrays {', '.join(arrays.files[:8])}, not one matrix. "
                "Save the adjacency matrix with scipy.sparse.save_npz"
            )
        matrix = arrays[arrays.files[0]] if len(arrays) == 1 else load_npz(BytesIO(content))
        _check_shape(matrix.shape)
        if hasattr(matrix, "check_format"):  # SciPy trusts the stored indices unless asked
            matrix.check_format()
        return _edges(matrix, first_name=0)


def _check_shape(shape: tuple[int, ...]) -> None:
    if len(shape) != 2 or shape[0] != shape[1]:
        raise InputError(f"an adjacency matrix is square, and this is {' x '.join(map(str, shape))}")
    check_limit(shape[0], MAX_NODES, "nodes")


def _edges(matrix: Any, first_name: int) -> Edges:
    from scipy.sparse import coo_array, csr_array

    entries = coo_array(matrix)
    if not np.isfinite(entries.data).all():
        raise InputError("the matrix holds NaN or infinity. Use 0 where there is no edge")
    entries.eliminate_zeros()
    pattern = csr_array((np.ones(entries.nnz, bool), entries.coords), shape=entries.shape)
    directed = (pattern != pattern.T).nnz > 0
    kept = directed | (entries.row >= entries.col)
    names = list(map(str, range(first_name, first_name + entries.shape[0])))
    return Edges(names, entries.row[kept], entries.col[kept], directed, bool((entries.data != 1).any()))
