"""Run every speed benchmark in one process. `make bench` sets up the peers and one BLAS thread."""

import sys

from benchmarks import (
    closed_forms,
    contextual,
    feedback,
    general,
    gradients,
    integers,
    losses,
    navigating,
    portfolio,
    routing,
    scaling,
    steps,
)

if __name__ == "__main__":
    scripts = [
        steps,
        general,
        closed_forms,
        gradients,
        losses,
        feedback,
        integers,
        contextual,
        scaling,
        portfolio,
        routing,
        navigating,
    ]
    verdicts = [script.main() for script in scripts]
    sys.exit(not all(verdicts))
