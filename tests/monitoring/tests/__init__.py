"""What needs no running podferry."""
