"""What a tenant remembers, in parts that each save, restore, size and mark themselves."""
