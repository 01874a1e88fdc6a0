def degrees(graph):
    return graph.degrees[:, None]
