"""What all the other folders use: the values that they pass on, tasks, logs, metrics and traces."""
