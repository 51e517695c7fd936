"""The methods that solve a step, one a file, behind the interface in `base`."""
