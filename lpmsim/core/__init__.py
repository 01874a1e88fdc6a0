"""The floor that both wings stand on: graphs, samples, trials, declarations, options and errors."""
