"""The user's expressions as CVXPY itself evaluates and solves them, for the certificate alone.

Nothing here reads olcvx's table of atoms, its rescaling or its compiler, so that a misreading in
those is not repeated. `numeric`, `_grad`, `_domain` and `_value_impl` are private to CVXPY.
"""
