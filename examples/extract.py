"""A typed answer through the OpenAI SDK: pip install openai pydantic"""

import os
from typing import Literal

from openai import OpenAI
from pydantic import BaseModel, Field


class Review(BaseModel):
    # Keys are written in this order, so the model gives its reasons before it has to decide.
    reasoning: str = Field(max_length=160)
    sentiment: Literal["positive", "negative"]
    stars: int = Field(ge=1, le=5)


client = OpenAI(
    base_url=os.environ.get("OPENAI_BASE_URL", "http://127.0.0.1:8000/v1"),
    api_key=os.environ.get("OPENAI_API_KEY", "none"),
)
reply = client.chat.completions.parse(
    model=client.models.list().data[0].id,
    messages=[{"role": "user", "content": "Rate this review: The kettle is quick and quiet."}],
    response_format=Review,
    temperature=0,
)
print(reply.choices[0].message.parsed.model_dump_json())
