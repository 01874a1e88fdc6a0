"""One setting of the `lpm` model as the theory sees it, and the assumptions that it may meet."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from lpmsim.core.errors import InputError, NotApplicable
from lpmsim.core.options import Count, Option
from lpmsim.models.designs import Design, design_of
from lpmsim.models.functions import Link, RegressionFunction, function_of, link_of
from lpmsim.models.lpm import lpm_parameters
from lpmsim.smoothing.windows import KERNELS, KernelName

_LABELLED = Option("labelled", Count, None)


@dataclass(frozen=True)
class Problem:
    N: int  # labelled nodes: the paper's n
    alpha: float
    h_g: float
    sigma2: float
    link: Link
    design: Design
    function: RegressionFunction
    x: list[float] | None
    fixed_design: bool

    def require_x(self) -> np.ndarray:
        """The position that x names."""
        if self.x is None:
            raise InputError("x is required: this quantity belongs to one point")
        return self.design.point(self.x)


def problem_of(labelled: int | None = None, **parameters: Any) -> Problem:
    """From the model's parameters. All nodes but one are labelled, unless `labelled` gives their number."""
    given = lpm_parameters(**parameters)
    design = design_of(given["design"], given["d"], given["low"], given["high"])
    return Problem(
        N=given["n"] - 1 if labelled is None else _LABELLED.check(labelled, "labelled"),
        alpha=given["alpha"],
        h_g=given["h_g"],
        sigma2=given["sigma2"],
        link=link_of(given["link"], given["link_power"]),
        design=design,
        function=function_of(given["f"], design, given["m"], given["a"]),
        x=given["x"],
        fixed_design=given["fixed_design"],
    )


def random_design_problem(**parameters: Any) -> Problem:
    """The same, for results that average over the labelled nodes' positions."""
    problem = problem_of(**parameters)
    if problem.fixed_design:
        raise NotApplicable("GNW's theory averages over random positions, so it does not cover fixed_design")
    return problem


def require(holds: bool, result: str, cause: str) -> None:
    if not holds:
        raise NotApplicable(f"{result} does not apply: {cause}")


def assumption_1(problem: Problem) -> float:
    """B, a bound on |f|."""
    if problem.function.B is None:
        raise NotApplicable("Assumption 1 cannot be checked: no bound on a plug-in f is known")
    return problem.function.B


def assumption_8(problem: Problem) -> tuple[float, float]:
    """M1 and M2: the link is at least 1/2 up to the first, and 0 past the second."""
    link = problem.link
    if link.M1 is None or link.M2 is None:
        raise NotApplicable("Assumption 8 cannot be checked: the support of a plug-in link is not known")
    if math.isinf(link.M2):
        raise NotApplicable("Assumption 8 fails: the Gaussian link has no compact support")
    return link.M1, link.M2


def assumption_9(problem: Problem) -> tuple[float, float]:
    """f's Hölder exponent a and constant L."""
    function = problem.function
    if function.a is None or function.L is None:
        raise NotApplicable("Assumption 9 cannot be checked: the smoothness of a plug-in f is not known")
    return function.a, function.L


def assumption_10(problem: Problem, radius: float) -> float:
    """c0, the share of a ball of this radius that lies in the domain."""
    if radius >= problem.design.r0:
        raise NotApplicable(
            f"Assumption 10 covers radii under r0 = {problem.design.r0:g}, but M1 h_g = {radius:g}"
        )
    return problem.design.c0


def assumption_11(problem: Problem) -> float:
    """p0, the least density."""
    if problem.design.p0 <= 0:
        raise NotApplicable("Assumption 11 fails: the design's density has no positive lower bound")
    return problem.design.p0


def assumption_12(problem: Problem) -> tuple[float, float]:
    """The density's Lipschitz constant S (so b = 1), and the integral of its square root."""
    design = problem.design
    if design.S is None or design.root_integral is None:
        raise NotApplicable("Assumption 12 fails: the design has no density that is Hölder on all of R^d")
    return design.S, design.root_integral


def assumption_19(kernel: KernelName) -> tuple[float, float]:
    """M1 and M2 of the averaging kernel."""
    if math.isinf(KERNELS[kernel].M2):
        raise NotApplicable(f"Assumption 19 fails: the {kernel} kernel has no compact support")
    return KERNELS[kernel].M1, KERNELS[kernel].M2
