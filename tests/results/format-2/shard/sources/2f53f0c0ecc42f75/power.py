import lpmsim


def coins(rng, *, n: int = 50, p: float = 0.5):
    return rng.random(n) < p


@lpmsim.task(metrics=[lpmsim.Metric("z"), lpmsim.Metric("reject", share=True)])
def fairness(tosses, rng, *, critical: float = 1.96):
    return lpmsim.Trial(data=(tosses,), score=lambda z: {"z": z, "reject": abs(z) > critical})


def z_test(tosses, rng):
    return (2 * tosses.sum() - len(tosses) + 0.5) / len(tosses) ** 0.5
