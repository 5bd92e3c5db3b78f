"""The benchmark behind `make bench`. See README.md."""
