"""Each scenario yields its runs, and each run gives one record."""
