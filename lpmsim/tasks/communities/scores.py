"""How well two partitions of the nodes agree, whatever their classes are called."""

import numpy as np


def _overlaps(true: np.ndarray, found: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The cells of the contingency table that are not empty: their rows, columns and counts."""
    true, found = (np.unique(labels, return_inverse=True)[1] for labels in (true, found))
    cells, counts = np.unique(true * (found.max() + 1) + found, return_counts=True)
    return *np.divmod(cells, found.max() + 1), counts.astype(float)


def misclassified(found: np.ndarray, true: np.ndarray) -> float:
    """The share of nodes in the wrong class, under the best one-to-one matching of the classes."""
    from scipy.sparse import csr_array, eye_array, hstack
    from scipy.sparse.csgraph import min_weight_full_bipartite_matching

    rows, columns, counts = _overlaps(true, found)
    # Sparse, since an answer may have n classes. Each true class may also take a partner that gains nothing.
    gains = hstack([csr_array((counts + 1, (rows, columns))), eye_array(rows.max() + 1)], format="csr")
    matched = min_weight_full_bipartite_matching(gains, maximize=True)
    return 1 - float(np.sum(gains[matched] - 1)) / len(true)


def agreement(true: np.ndarray, found: np.ndarray) -> dict[str, float]:
    """The adjusted Rand index, and the mutual information over the mean of the two entropies."""
    rows, columns, counts = _overlaps(true, found)
    tables, n = (counts, np.bincount(rows, counts), np.bincount(columns, counts)), len(true)
    if len(counts) == len(tables[1]) == len(tables[2]):  # the same partition, for which both may be 0 / 0
        return {"ari": 1.0, "nmi": 1.0}
    in_both, in_true, in_found = (float(sizes @ (sizes - 1)) for sizes in tables)
    by_chance = in_true * in_found / (n * (n - 1))
    joint, of_true, of_found = (float(sizes @ np.log(n / sizes)) for sizes in tables)
    return {
        "ari": (in_both - by_chance) / ((in_true + in_found) / 2 - by_chance),
        "nmi": max(2 - 2 * joint / (of_true + of_found), 0.0),
    }
