"""Link prediction: which pairs of nodes are edges that the graph is missing."""
