"""MiniGrid (Chevalier-Boisvert et al., arXiv 2306.13831), with the observations that exploration papers use."""
