"""Print the accuracy of each task's `auto` estimator beside its baselines, as Markdown tables.

    python scripts/accuracy.py [FOLDER] [--covariates FOLDER COLUMN ...] [--links FOLDER]
                               [--classes FILE ...] [--seeds N] [--sections NAME ...]

Each subfolder of FOLDER holds a real graph as edges.csv and labels.csv (node, label). A folder for
--covariates holds edges.csv.gz and nodes.csv; each COLUMN is predicted from all the others. A folder for
--links holds graph files. A FILE for --classes is GML, with each node's class in `value`.
The sections are on simulated graphs. All are run unless some are named, or none with a bare --sections.
"""

import argparse
import csv
import tempfile
import time
from collections import defaultdict
from collections.abc import Iterable
from itertools import product
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.sparse.linalg import eigsh
from scipy.spatial import cKDTree
from scipy.stats import gmean
from sklearn.metrics import adjusted_rand_score

import lpmsim
from lpmsim.files.labels import read_labelled, read_labels
from lpmsim.files.source import Layout

ROOT_SEED = 77  # no constant of `auto` was chosen on these samples
PAPER = ["gnw", "enw-sp", "enw-spectral"]
COMPARED = ["auto", "enw-mle", "laplacian", "nw-oracle"]

LENGTH_SCALES = np.geomspace(0.02, 0.6, 7).tolist()
FIGURE_6 = [{"m": m, "sigma2": sigma2, "h_g": LENGTH_SCALES} for m in (1, 2) for sigma2 in (0.5, 1.5)]
LINE, SQUARE = {"m": 2, "h_g": [0.04, 0.12, 0.36]}, {"d": 2, "h_g": [0.1, 0.2, 0.4]}
OTHERS = [
    {"link": "box"} | LINE,
    {"link": "triangular"} | LINE,
    {"link": "power"} | LINE,
    {"alpha": 0.5} | LINE,
    {"alpha": 0.2} | LINE,
    SQUARE,
    {"link": "box"} | SQUARE,
    {"f": "cusp", "sigma2": 0.1} | SQUARE,
    {"f": "cusp", "sigma2": 0.1, "h_g": LINE["h_g"]},
    {"f": "weierstrass", "h_g": LINE["h_g"]},
]
# Block models of 3,000 nodes.
BLOCK_MODELS = [
    {"k": 2, "degree": 5, "ratio": 0.25, "tail": 0},
    {"k": 4, "degree": 10, "ratio": 0.2, "tail": 0},
    {"k": 3, "degree": 6, "ratio": 0.2},
    {"k": 5, "degree": 12, "ratio": 0.2},
    {"shares": [6, 3, 1], "degree": 10, "ratio": 0.15},
    {"k": 12, "degree": 15, "ratio": 0.08},
    {"k": 3, "degree": 12, "ratio": 8},
]
LINK_MODELS = [
    {"name": "lpm", "h_g": 0.0142},
    {"name": "lpm", "d": 2, "h_g": 0.094},
    {"name": "lpm", "d": 2, "h_g": 0.18, "alpha": 0.3},
    {"name": "dcsbm", "degree": 50},
    {"name": "dcsbm", "degree": 50, "k": 8, "tail": 0},
    {"name": "rdpg", "degree": 50},
]
LINK_RIVALS = ["common-neighbours", "resource-allocation", "katz"]


def print_row(*cells: object) -> None:
    print("|", " | ".join(f"{c:.3f}" if isinstance(c, float) else str(c) for c in cells), "|", flush=True)


def print_header(*titles: str) -> None:
    print()
    print_row(*titles)
    print("|---|" + "--:|" * (len(titles) - 1))


def swept(seeds: int, **study: object) -> pd.DataFrame:
    """The rows of a study, computed on one core."""
    with tempfile.TemporaryDirectory() as folder:
        run = lpmsim.run_sweep({"seed": ROOT_SEED, "seeds": seeds} | study, folder, workers=1)
        return run.table.to_pandas()


def described(model: dict) -> str:
    return ", ".join(f"{key} = {value}" for key, value in model.items() if key != "name")


def risks(model: dict, estimators: list[str], seeds: int) -> dict[str, np.ndarray]:
    """Each estimator's mean leave-one-out error at each length-scale."""
    rows = swept(seeds, scoring="loo", estimators=estimators, model={"name": "lpm"} | model)
    means = rows.groupby(["estimator", "h_g"], observed=True)["mse"].mean()
    return {name: means[name].to_numpy() for name in estimators}


def simulated(models: list[dict], seeds: int) -> None:
    """Errors as shares of the least among the paper's estimators at each point: geometric means."""

    def summarise(name: str, shares: dict[str, np.ndarray]) -> None:
        auto = shares["auto"]
        print_row(name, *map(gmean, shares.values()), auto.max(), gmean(auto / shares["nw-oracle"]))

    print_header("Setting", *(f"`{name}`" for name in COMPARED), "`auto` at worst", "`auto` / `nw-oracle`")
    everything = defaultdict(list)
    for model in models:
        errors = risks(model, COMPARED + PAPER, seeds)
        best = np.min([errors[name] for name in PAPER], axis=0)
        shares = {name: errors[name] / best for name in COMPARED}
        summarise(described({key: value for key, value in model.items() if key != "h_g"}), shares)
        for name in COMPARED:
            everything[name].extend(shares[name])
    summarise("All", {name: np.array(values) for name, values in everything.items()})


def selection_effect(seeds: int) -> None:
    """The error on noisy labels, at the same nodes with their labels shown and hidden one at a time."""
    print_header("Sample", "Leave-one-out error / error when hidden", "Standard error")
    for name, model in {
        "d = 1": {"h_g": 0.1},
        "d = 2": {"d": 2, "h_g": 0.2},
        "d = 2, almost pure noise": {"d": 2, "h_g": 0.2, "sigma2": 100},
    }.items():
        shown, hidden = [], []
        for seed in range(seeds):
            sample = lpmsim.sample_lpm(40, seed=ROOT_SEED + seed, **model)
            graph, labels = sample.graph, sample.labels
            without = [np.where(np.arange(graph.n) == node, np.nan, labels) for node in range(graph.n)]
            held_out = np.diag([lpmsim.predict(graph, visible) for visible in without])
            informed = graph.degrees > 0
            shown.append(np.mean((lpmsim.predict(graph, labels) - labels)[informed] ** 2))
            hidden.append(np.mean((held_out - labels)[informed] ** 2))
        ratios = np.divide(shown, hidden)
        print_row(name, ratios.mean(), ratios.std(ddof=1) / np.sqrt(seeds))


def line_on_log_degree(graph: lpmsim.Graph, labels: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    known, x = ~np.isnan(labels), np.log1p(graph.degrees)
    return np.polyval(np.polyfit(x[known], labels[known], 1), x)


def spectral_neighbours(graph: lpmsim.Graph, labels: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Nearest neighbours among 16 eigenvectors of the normalised adjacency, their number cross-validated."""
    scale = (graph.degrees + 1.0) ** -0.5
    points = eigsh(graph.adjacency * scale * scale[:, None], 16, which="LA", rng=rng)[1] * scale[:, None]
    known = ~np.isnan(labels)
    nearest = labels[known][cKDTree(points[known]).query(points, 51)[1]]
    others = np.where(known[:, None], nearest[:, 1:], nearest[:, :-1])
    means = others.cumsum(1) / np.arange(1, 51)
    return means[:, np.square(means - labels[:, None])[known].sum(0).argmin()]


BASELINES = {
    "`gnw`": ("gnw", {}),
    "Harmonic": ("laplacian", {"penalty": 1e-4}),
    "`laplacian`": ("laplacian", {}),
    "Spectral neighbours": (spectral_neighbours, {}),
    "`enw-sp`, d = 8": ("enw-sp", {"d": 8}),
    "Line on log degree": (line_on_log_degree, {}),
}


def test_r2(graph: lpmsim.Graph, labels: np.ndarray, order: np.ndarray, method: tuple) -> float:
    """The mean over three splits, each of which shows 60% of the labels."""
    scores = []
    for seed in range(3):
        hidden = order[np.random.default_rng(seed).permutation(len(order))[int(0.6 * len(order)) :]]
        visible = labels.copy()
        visible[hidden] = np.nan
        errors = (lpmsim.predict(graph, visible, method[0], **method[1]) - labels)[hidden]
        scores.append(1 - np.mean(errors**2) / labels[hidden].var())
    return float(np.mean(scores))


def real(folders: Iterable[Path]) -> None:
    print_header("Graph", "Nodes", *BASELINES, "`auto`", "Less the best")
    gains = []
    for folder in folders:
        data = read_labels(folder / "labels.csv", lpmsim.read_graph(folder / "edges.csv"))
        index = {str(name): node for node, name in enumerate(data.graph.nodes)}
        with open(folder / "labels.csv", newline="") as file:
            order = np.array([index[row["node"]] for row in csv.DictReader(file)])
        scores = [test_r2(data.graph, data.labels, order, m) for m in [*BASELINES.values(), ("auto", {})]]
        gains.append(scores[-1] - max(scores[:-1]))
        print_row(folder.name, data.graph.n, *scores, gains[-1])
    print_row("Mean", *[""] * (len(BASELINES) + 2), float(np.mean(gains)))


def with_covariates(folder: Path, columns: list[str]) -> None:
    """R^2 on the hidden 40% of labels, over three splits. Nodes with no label are dropped."""
    rivals = ["linear", "cohesion", "convolution", "residual-propagation"]
    print_header(
        "Label", *(f"`{name}`" for name in rivals), "No covariates", "Noise", "`auto`", "Coverage", "Seconds"
    )
    for column in columns:
        nodes = pd.read_csv(folder / "nodes.csv", index_col="node").dropna(subset=column)
        ends = pd.read_csv(folder / "edges.csv.gz").apply(nodes.index.get_indexer).to_numpy()
        ends = ends[(ends >= 0).all(1)]
        labels, x, rows = nodes.pop(column).to_numpy(), nodes.to_numpy(), []
        for seed in range(3):
            graph, rng = lpmsim.Graph.from_edges(len(x), *ends.T), np.random.default_rng(seed)
            hidden, visible = rng.permutation(len(x))[int(0.6 * len(x)) :], labels.copy()
            visible[hidden] = np.nan
            started = time.process_time()
            fit = lpmsim.fit_regression(graph, visible, covariates=x)
            seconds = time.process_time() - started
            others = [*((name, x) for name in rivals), ("auto", None), ("auto", rng.normal(size=x.shape))]
            found = [
                *(lpmsim.predict(graph, visible, name, covariates=given) for name, given in others),
                fit.values,
            ]
            scores = [1 - np.mean((each - labels)[hidden] ** 2) / labels[hidden].var() for each in found]
            rows.append([*scores, np.mean(((fit.lower <= labels) & (labels <= fit.upper))[hidden]), seconds])
        print_row(f"{folder.name}, {column}", *np.mean(rows, axis=0))


def few_labels(seeds: int) -> None:
    """What `predict` prints, against what happens at the hidden nodes. R^2 is that of the pooled errors."""
    print_header("Estimator", "Labels", "Printed R^2", "Hidden R^2", "Coverage")
    for name, count in product(["enw-sp", "laplacian", "auto"], [10, 20, 50, 200]):
        totals = []
        for seed in range(seeds * (5 if count <= 20 else 2)):
            sample = lpmsim.sample_lpm(400, 0.1, sigma2=2.0, seed=ROOT_SEED + seed)
            labels, shown = sample.labels[count:], np.where(np.arange(400) < count, sample.labels, np.nan)
            report = lpmsim.prediction_report(sample.graph, shown, name)
            table, errors = report.table.to_pandas()[count:], report.scores["rmse"].to_numpy() ** 2
            hidden = [np.mean((guess - labels) ** 2) for guess in (table["prediction"], np.nanmean(shown))]
            totals.append(
                [*errors[[0, -1]], *hidden, np.mean((table["lower"] <= labels) & (labels <= table["upper"]))]
            )
        printed, of_mean, hidden, hidden_of_mean, coverage = np.mean(totals, axis=0)
        print_row(f"`{name}`", count, 1 - printed / of_mean, 1 - hidden / hidden_of_mean, coverage)


def links(models: dict[str, dict], estimators: list[str], seeds: int) -> None:
    """AUC with a tenth of the edges hidden, then `auto`'s standard error, average precision and time."""
    print_header("Graph", *(f"`{name}`" for name in estimators), "Standard error", "Precision", "Seconds")
    for title, model in models.items():
        rows = swept(seeds, task="links", estimators=estimators, model=model).set_index("estimator")
        auto, means = rows.loc["auto"], [f"{rows.loc[name, 'auc'].mean():.4f}" for name in estimators]
        error = f"{auto['auc'].sem():.4f}"
        print_row(title, *means, error, auto["average_precision"].mean(), auto["seconds"].median())


def simulated_links(seeds: int) -> None:
    models = {f"`{model['name']}`, {described(model)}": model | {"n": 2000} for model in LINK_MODELS}
    links(models, [*LINK_RIVALS, "link-oracle", "auto"], seeds)


def real_links(paths: Iterable[Path], seeds: int) -> None:
    models = {path.stem: {"name": "file", "graph": str(path.resolve())} for path in paths}
    links(models, [*LINK_RIVALS, "auto"], seeds)


def communities(seeds: int) -> None:
    """ARI with k given, then with k chosen."""
    given = ["spectral", "bethe-hessian", "auto"]
    print_header("Model", *(f"`{name}`" for name in [*given, "bp-oracle"]), "k chosen", "k right")
    for model in BLOCK_MODELS:
        k = model.get("k") or len(model["shares"])
        estimators = [{"name": name, "k": k, "label": name} for name in given]
        estimators += ["bp-oracle", {"name": "auto", "label": "chosen"}]
        rows = swept(seeds, estimators=estimators, model={"name": "dcsbm", "n": 3000} | model)
        ari, chosen = rows.groupby("estimator", observed=True)["ari"].mean(), rows["estimator"] == "chosen"
        right = f"{np.sum(rows['chosen_k'][chosen] == k)} of {seeds}"
        print_row(described(model), *ari[[*given, "bp-oracle", "chosen"]], right)


def no_communities(seeds: int) -> None:
    """How often `auto` finds one class, over mean degrees of 2, 5, 15 and 40."""
    sizes = [100, 500, 3000]
    print_header("Weights", *(f"n = {n}" for n in sizes))
    for weights in {"tail": 0}, {"tail": 0.4}, {"tail": 0.8, "max_weight": 100}:
        model = {"name": "dcsbm", "k": 1, "n": sizes, "degree": [2, 5, 15, 40]} | weights
        found = swept(seeds, estimators=["auto"], model=model).groupby("n")["chosen_k"]
        print_row(described(weights), *(f"{np.sum(k == 1)} of {len(k)}" for _, k in found))


def real_communities(paths: Iterable[Path]) -> None:
    """ARI on the largest component, as the mean over five of the estimators' seeds."""
    given = ["spectral", "bethe-hessian", "auto"]
    print_header("Graph", "Nodes", "k", *(f"`{name}`" for name in given), "k chosen", "Its ARI")
    for path in paths:
        data = read_labelled(path, path, Layout(), "value", classes=True)
        kept = data.graph.component_of == np.bincount(data.graph.component_of).argmax()
        graph, true = lpmsim.as_graph(data.graph.adjacency[kept][:, kept]), data.labels[kept]
        k = len(np.unique(true))
        methods = [*((name, {"k": k}) for name in given), ("auto", {})]
        found = [[lpmsim.find_communities(graph, m, seed, **o) for seed in range(5)] for m, o in methods]
        ari = [np.mean([adjusted_rand_score(true, classes) for classes in each]) for each in found]
        print_row(path.name, graph.n, k, *ari[:-1], int(np.median(np.max(found[-1], axis=1))) + 1, ari[-1])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("folder", nargs="?", type=Path)
    parser.add_argument("--seeds", type=int, default=20)
    parser.add_argument("--covariates", nargs="+", metavar=("FOLDER", "COLUMN"))
    parser.add_argument("--links", type=Path, metavar="FOLDER")
    parser.add_argument("--classes", nargs="+", type=Path, metavar="FILE")
    sections = {
        "figure-6": lambda: simulated(FIGURE_6, arguments.seeds),
        "others": lambda: simulated(OTHERS, arguments.seeds),
        "few-labels": lambda: few_labels(arguments.seeds),
        "selection": lambda: selection_effect(arguments.seeds),
        "links": lambda: simulated_links(arguments.seeds),
        "communities": lambda: communities(arguments.seeds),
        "no-communities": lambda: no_communities(arguments.seeds),
    }
    parser.add_argument("--sections", nargs="*", choices=sections, default=sections)
    arguments = parser.parse_args()
    for name in arguments.sections:
        sections[name]()
    if arguments.covariates:
        with_covariates(Path(arguments.covariates[0]), arguments.covariates[1:])
    if arguments.links:
        real_links(sorted(arguments.links.iterdir()), arguments.seeds)
    if arguments.classes:
        real_communities(arguments.classes)
    if arguments.folder:
        real(sorted(path.parent for path in arguments.folder.glob("*/edges.csv")))


if __name__ == "__main__":
    main()
