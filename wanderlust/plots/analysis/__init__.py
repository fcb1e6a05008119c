"""Loading, grouping and comparing stored runs."""
