"""Online convex optimization on any set that you can write in CVXPY."""
