"""Can a workload, or someone with kubectl, tell that this is not a plain cluster? See README.md."""
