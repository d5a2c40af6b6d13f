"""Every interface against its natural rival, on data that nothing was tuned to."""
