"""The pure function from log entries to decisions."""
