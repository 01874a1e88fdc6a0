



































def towards(prior):
    def shrunk(graph, labels, rng, *, strength: Strength = 0.5, centre: Centre = Centre.MEAN):
        level = strength * prior.centre() + (1 - strength) * average(centre)(labels)
        return level + 0.01 * rng.normal(size=graph.n)

    return shrunk
