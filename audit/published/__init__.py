"""The IV-NLP paper's own procedure, as a labelled replication. It never decides a verdict."""
