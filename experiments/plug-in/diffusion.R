# The estimator of diffusion.py, as a rival written in R.
diffusion <- function(adjacency, labels, steps = 2L) {
  known <- !is.na(labels)
  walk <- cbind(total = ifelse(known, labels, 0), weight = known)
  size <- 1 + rowSums(adjacency)
  for (step in seq_len(steps)) walk <- (walk + as.matrix(adjacency %*% walk)) / size
  walk[, 1] / walk[, 2]  # 0 / 0 is NaN: no information
}
