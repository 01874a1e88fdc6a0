def weights(graph, reach):
    return graph.adjacency + reach * (graph.adjacency @ graph.adjacency > 0)
