"""A request's images, from their URLs to pixels."""
