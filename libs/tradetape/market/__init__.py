"""Markets, their calendars, and the sources and files that their data comes from."""
