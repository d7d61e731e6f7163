"""The engine on Kafka: the Faust app, its transactions, and the commands that need a broker."""
