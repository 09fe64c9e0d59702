"""From a report to training data without its shortcuts."""
