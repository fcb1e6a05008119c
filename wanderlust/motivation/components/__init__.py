"""Networks, memories and helper functions that the intrinsic rewards are built from."""
