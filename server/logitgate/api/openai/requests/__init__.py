"""The bodies of requests. They only parse."""
