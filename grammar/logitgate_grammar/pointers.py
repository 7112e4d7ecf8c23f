"""JSON Pointers, by RFC 6901."""


def json_pointer(*keys: object) -> str:
    return "".join("/" + str(key).replace("~", "~0").replace("/", "~1") for key in keys)
