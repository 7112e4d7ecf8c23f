// The first example of each kind is what its editor starts with.

export const EXAMPLES = [
  {
    title: "Sort a support ticket",
    kind: "schema",
    prompt:
      "Sort this support ticket, and write a kind apology for it.\n\n" +
      "Order 4182: my blue kettle arrived with a cracked lid. I want my money back.",
    source: `{
  "type": "object",
  "properties": {
    "order_number": {"type": "integer", "minimum": 1},
    "product_name": {"type": "string", "maxLength": 30},
    "category": {
      "enum": ["damaged_product", "late_delivery", "wrong_charge"]
    },
    "refund_requested": {"type": "boolean"},
    "our_apology": {"type": "string"}
  },
  "required": [
    "order_number", "product_name", "category",
    "refund_requested", "our_apology"
  ],
  "additionalProperties": false
}`,
  },
  {
    title: "Run out of tokens, stay valid",
    kind: "schema",
    prompt: "Write a long story about a lighthouse keeper.",
    max_tokens: "64",
    source: `{
  "type": "object",
  "properties": {
    "title": {"type": "string", "maxLength": 40},
    "story": {"type": "string", "minLength": 100},
    "characters": {"type": "array", "items": {"type": "string"}},
    "happy_ending": {"type": "boolean"}
  },
  "required": ["title", "story", "characters", "happy_ending"],
  "additionalProperties": false
}`,
  },
  {
    title: "Catch overruled values",
    kind: "schema",
    prompt: "Extract the invoice.\n\nThe desk costs 19.99 euros, and the total is 1250 euros.",
    source: `{
  "type": "object",
  "properties": {
    "desk_price": {"type": ["integer", "null"]},
    "total": {"type": ["integer", "null"], "maximum": 1000}
  },
  "required": ["desk_price", "total"],
  "additionalProperties": false
}`,
  },
  {
    title: "Spot a guess by its confidence",
    kind: "schema",
    prompt: "Fill in the form for this person.\n\nMaria Silva lives in Lisbon.",
    source: `{
  "type": "object",
  "properties": {
    "name": {"type": "string"},
    "city": {"type": "string"},
    "year_of_birth": {"type": "integer"}
  },
  "required": ["name", "city", "year_of_birth"],
  "additionalProperties": false
}`,
  },
  {
    title: "Quote from the prompt",
    kind: "schema",
    prompt:
      "Extract the order from this message.\n\n" +
      "I am Maria Silva. Please send 3 blue kettles to Lisbon by Friday.",
    source: `{
  "type": "object",
  "properties": {
    "name": {"type": "string", "x-quote": true},
    "product": {"type": "string", "x-quote": true},
    "city": {"type": "string", "x-quote": true},
    "deadline": {"type": "string", "x-quote": true}
  },
  "required": ["name", "product", "city", "deadline"],
  "additionalProperties": false
}`,
  },
  {
    title: "Decide between options",
    kind: "decision",
    prompt: "The lid of my new kettle is cracked.",
    question: "Classify the customer's message.",
    source: "billing\ndelivery\ndamage",
  },
  {
    title: "Query your tables",
    kind: "sql",
    prompt: "What are the names of the customers who are older than 30?",
    source: "CREATE TABLE customers (id INTEGER, name TEXT, age INTEGER, city TEXT);",
  },
  {
    title: "Write a SQL query",
    kind: "grammar",
    prompt: "Write SQL that finds the names of customers who are older than 30.",
    source: `root    ::= "SELECT " columns " FROM " table where? ";"
columns ::= "*" | column (", " column){0,2}
column  ::= "name" | "email" | "age" | "city"
table   ::= "customers" | "employees"
where   ::= " WHERE " column " " compare " " value
compare ::= "=" | "<" | ">"
value   ::= [0-9]{1,4} | "'" [A-Za-z ]{1,20} "'"`,
  },
  {
    title: "Call a function",
    kind: "lark",
    prompt: "Set a timer for 15 minutes.",
    source: `start: timer | light
timer: "set_timer(minutes=" NUMBER ")"
light: "switch_light(on=" ("True" | "False") ")"
NUMBER: /[1-9][0-9]{0,2}/`,
  },
  {
    title: "Extract a phone number",
    kind: "regex",
    prompt: "Which number should I call? “Hi, it is the repair shop. Ring us on 555 0142 before noon.”",
    source: String.raw`The number to call is \d{3}-\d{4}\.`,
  },
  {
    title: "Label a review",
    kind: "choice",
    prompt: "Is this review positive or negative? “The soup was cold and the waiter rude.”",
    source: "The review is positive.\nThe review is negative.",
  },
];
