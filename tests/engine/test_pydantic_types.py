"""Everyday pydantic types come back from a real model through the SDK's `parse`."""

from concurrent.futures import ThreadPoolExecutor
from datetime import date, datetime, time, timedelta
from decimal import Decimal
from enum import Enum
from typing import Annotated, Literal
from uuid import UUID

import pytest
from pydantic import UUID4, BaseModel, EmailStr, Field, HttpUrl, IPvAnyAddress, create_model
from pydantic.json_schema import GenerateJsonSchema

from tests.server.scripted import MODEL

pytestmark = pytest.mark.engine


class WithDecimalPatterns(GenerateJsonSchema):
    def get_decimal_pattern(self, schema):
        return self.build_decimal_pattern(schema)


class Strict(BaseModel):
    @classmethod
    def model_json_schema(cls, **options):
        return super().model_json_schema(**options, schema_generator=WithDecimalPatterns)


class Colour(Enum):
    RED = "red"
    BLUE = "blue"


class Cat(BaseModel):
    kind: Literal["cat"]
    lives: int = Field(ge=1, le=9)


class Dog(BaseModel):
    kind: Literal["dog"]
    good: bool


TYPES = {
    "colours": Annotated[set[Colour], Field(min_length=2)],
    "numbers": Annotated[set[int], Field(min_length=3)],
    "pair": tuple[int, str],
    "amount": Decimal,
    "stock": Annotated[dict[Colour, int], Field(min_length=1)],
    "pet": Annotated[Cat | Dog, Field(discriminator="kind")],
    "email": EmailStr,
    "id": UUID,
    "random_id": UUID4,
    "moment": datetime,
    "day": date,
    "hour": time,
    "duration": timedelta,
    "address": IPvAnyAddress,
    "link": HttpUrl,
}


def test_each_type_is_parsed(client):
    def parse(name):
        shape = create_model("Answer", __base__=Strict, **{name: (TYPES[name], ...)})
        reply = client.sdk.chat.completions.parse(
            model=MODEL,
            messages=[{"role": "user", "content": "Make up an example."}],
            response_format=shape,
            max_tokens=48,
            seed=1,
            extra_body={"on_length": "accept"},
        )
        assert isinstance(reply.choices[0].message.parsed, shape)

    with ThreadPoolExecutor(8) as pool:
        list(pool.map(parse, TYPES))
