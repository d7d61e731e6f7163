"""The engine, fed from files and recordings."""
