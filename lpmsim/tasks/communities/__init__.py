"""Finding the classes of a graph's nodes."""
