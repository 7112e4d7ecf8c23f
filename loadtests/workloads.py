"""Schemas and prompts for the measurements. Stock vLLM accepts all of these schemas too."""

from typing import Any


def record(**properties: Any) -> dict[str, Any]:
    return {
        "type": "object",
        "properties": properties,
        "required": list(properties),
        "additionalProperties": False,
    }


def text(longest: int, shortest: int = 0) -> dict[str, Any]:
    return {"type": "string", "minLength": shortest, "maxLength": longest}


def one_of(*values: str) -> dict[str, Any]:
    return {"type": "string", "enum": list(values)}


def integer(least: int, most: int) -> dict[str, Any]:
    return {"type": "integer", "minimum": least, "maximum": most}


def array(items: Any, **limits: int) -> dict[str, Any]:
    return {"type": "array", "items": items, **limits}


STRING, NUMBER, BOOLEAN = ({"type": kind} for kind in ("string", "number", "boolean"))

# From mostly forced text to almost none.
SPEED = {
    "ticket": (
        "Classify this support ticket as JSON.",
        record(
            ticket_category=one_of("billing_problem", "delivery_problem", "damaged_product"),
            customer_sentiment=one_of("positive", "neutral", "negative"),
            priority_level=integer(1, 5),
            refund_requested=BOOLEAN,
            requires_human_review=BOOLEAN,
            responsible_department=one_of("customer_care", "warehouse_logistics", "finance_office"),
            preferred_reply_channel=one_of("email_message", "phone_call"),
        ),
    ),
    "extraction": (
        "Extract the facts of this support ticket as JSON.",
        record(
            order_number=integer(1, 99999),
            product_name=text(30),
            problem_summary=text(80),
            refund_requested=BOOLEAN,
            suggested_actions=array(
                record(action_type=one_of("refund", "replace", "investigate"), owner_team=text(20)),
                minItems=1,
                maxItems=2,
            ),
        ),
    ),
    "prose": ("Write a polite reply to this customer as JSON.", record(reply=text(400, 300))),
}

VARIED = [
    *(schema for _, schema in SPEED.values()),
    {"type": "object"},
    array(NUMBER, minItems=3),
    record(summary=STRING, tags=array(STRING), score=NUMBER),
    record(opened={"type": "string", "format": "date"}, id={"type": "string", "format": "uuid"}),
    record(code={"type": "string", "pattern": "^[A-Z]{3}-[0-9]{2,6}$"}, note=text(200, 5)),
    record(owner={"anyOf": [record(name=STRING, age=integer(0, 120)), {"type": "null"}]}),
    {"type": "object", "additionalProperties": array(integer(-500, 500))},
    {
        "$defs": {"step": record(title=STRING, substeps=array({"$ref": "#/$defs/step"}))},
        "$ref": "#/$defs/step",
    },
    record(größe=one_of("klein", "groß"), 状態=one_of("良い", "悪い", "🙂"), grund=STRING),
]

_PRODUCTS = ("blue kettle", "desk lamp", "rain jacket", "chess set", "road bike")
_COMPLAINTS = (
    "arrived broken and I want my money back.",
    "is three weeks late. Where is it?",
    "was charged twice to my card.",
    "is lovely, but a part is missing. Please call me.",
)


def ticket(number: int) -> str:
    product, complaint = (each[number % len(each)] for each in (_PRODUCTS, _COMPLAINTS))
    return f"Order {4100 + number}: my {product} {complaint}"
