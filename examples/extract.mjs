// A typed answer with no dependencies: node extract.mjs
const url = process.env.OPENAI_BASE_URL ?? "http://127.0.0.1:8000/v1";

const schema = {
  type: "object",
  properties: {
    sentiment: { enum: ["positive", "negative"] },
    stars: { type: "integer", minimum: 1, maximum: 5 },
  },
  required: ["sentiment", "stars"],
  additionalProperties: false,
};

const response = await fetch(`${url}/chat/completions`, {
  method: "POST",
  headers: {
    "Content-Type": "application/json",
    Authorization: `Bearer ${process.env.OPENAI_API_KEY ?? "none"}`,
  },
  body: JSON.stringify({
    messages: [{ role: "user", content: "Rate this review: The kettle is quick and quiet." }],
    response_format: { type: "json_schema", json_schema: { name: "review", schema } },
  }),
});
const reply = await response.json();
if (!response.ok) throw new Error(reply.error.message);
console.log(JSON.stringify(JSON.parse(reply.choices[0].message.content)));
