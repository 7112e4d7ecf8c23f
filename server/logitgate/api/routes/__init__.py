"""The endpoints. Each hands its parsed request to the pipeline, and picks a writer."""
