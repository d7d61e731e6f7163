"""Pictures and previews for people to read."""
