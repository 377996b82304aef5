"""Proves a profile on its cluster: a short job reports what its ranks got, and a verdict says what to change."""
