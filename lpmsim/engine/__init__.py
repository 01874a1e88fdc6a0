"""From a study to stored rows. It knows models, tasks and estimators by their declarations alone."""
