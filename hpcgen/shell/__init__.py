"""Shell text: writing it so that it stays text, and reading it without running it."""
