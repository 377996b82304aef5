"""Tools for those who look after a site: showing, checking and proving a profile."""
