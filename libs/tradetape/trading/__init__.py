"""The account rule: sizing, the risk gate, simulated fills and review. Pure functions over frozen values."""
