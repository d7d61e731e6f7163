"""Avro, Protobuf and JSON Schema behind a schema registry, turned into JSON for the one mapping to read."""
