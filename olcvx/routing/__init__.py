"""Online routing over networkx graphs."""
