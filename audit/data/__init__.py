"""Reading files, the validated corpus, and the simulator with known truth."""
