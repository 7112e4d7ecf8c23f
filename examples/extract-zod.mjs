// A typed answer through the OpenAI SDK: npm install openai zod, then node extract-zod.mjs
import OpenAI from "openai";
import { zodTextFormat } from "openai/helpers/zod";
import { z } from "zod";

const Review = z.object({
  reasoning: z.string().max(160),
  sentiment: z.enum(["positive", "negative"]),
  stars: z.number().int().min(1).max(5),
});

const client = new OpenAI({
  baseURL: process.env.OPENAI_BASE_URL ?? "http://127.0.0.1:8000/v1",
  apiKey: process.env.OPENAI_API_KEY ?? "none",
});
const response = await client.responses.parse({
  model: (await client.models.list()).data[0].id,
  input: "Rate this review: The kettle is quick and quiet.",
  text: { format: zodTextFormat(Review, "review") },
});
console.log(JSON.stringify(response.output_parsed));
