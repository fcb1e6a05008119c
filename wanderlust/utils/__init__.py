"""General utilities: errors, files, devices, processes and CUDA graphs."""
