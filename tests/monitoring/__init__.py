"""Checks of the chart's alert rules and dashboard."""
