"""One model of tables, sentences and notices, and its writers."""
