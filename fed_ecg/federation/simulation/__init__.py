"""A whole federation on one machine or Ray cluster, with reference labels to score it."""
