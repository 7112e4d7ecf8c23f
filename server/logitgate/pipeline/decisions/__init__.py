"""Questions with fixed options, which are scored and not sampled."""
