"""The page at `/`, for trying constraints in a browser."""
