"""What every request passes on its way in: the log, keys, the queue, body checks."""
