"""Networks and self-supervised losses."""
