"""The named constraints, and a check of any constraint that needs no generation."""

from typing import Annotated, Any, Literal

from fastapi import APIRouter, HTTPException, Path
from fastapi.responses import JSONResponse

from logitgate.api.dependencies import ParsedRoute, PipelineDep
from logitgate.api.errors import report
from logitgate.api.openai.requests.constraints import ConstraintFields
from logitgate.api.transport import ReplyModel
from logitgate.core.generation import Generation
from logitgate.errors import RequestError
from logitgate.pipeline.named_constraints import NamedConstraint
from logitgate.prompts.composition import Composition
from logitgate_grammar import ConstraintError

router = APIRouter(route_class=ParsedRoute)


class Listed(ReplyModel):
    id: str
    """The name to send as a request's `constraint`."""
    object: Literal["constraint"] = "constraint"
    """Tells a named constraint from the API's other objects."""
    kind: str
    """Its notation: `schema`, `grammar` (GBNF), `lark`, `regex`, `choice` or `sql`."""
    description: str | None
    """The schema's own `description`, or the comment on a grammar's first line, if any."""
    definition: Any
    """The schema, the text of the grammar, pattern or tables, or the options."""


class Listing(ReplyModel):
    object: Literal["list"] = "list"
    """Marks the reply as a list, whose entries are in `data`."""
    data: list[Listed]
    """Every constraint that a request can ask for by name."""


class CheckRequest(ConstraintFields):
    """One constraint, in any of the fields that carry one in a request."""

    NO_EFFECT = frozenset({"model"})


class Checked(ReplyModel):
    min_tokens: int
    """The smallest `max_tokens` that a request with this constraint can have."""
    shortest: str
    """The shortest answer that the constraint allows."""
    warnings: list[str]
    """What the server repaired or left out, such as an unknown `format`."""


@router.get("/v1/constraints")
async def list_constraints(pipeline: PipelineDep) -> Listing:
    """List the constraints that a request can ask for by name, with their definitions."""
    return Listing(data=[_listed(*item) for item in pipeline.named_constraints.items()])


@router.get("/v1/constraints/{name}")
async def retrieve_constraint(
    name: Annotated[str, Path(description="An `id` that `/v1/constraints` lists.")],
    pipeline: PipelineDep,
) -> Listed:
    """Get one named constraint with its definition, or a 404."""
    if name not in pipeline.named_constraints:
        raise HTTPException(404, f"No constraint is named {name!r:.80}.")
    return _listed(name, pipeline.named_constraints[name])


@router.post("/v1/constraints/check", response_model=Checked)
async def check_constraint(request: CheckRequest, pipeline: PipelineDep) -> Checked | JSONResponse:
    """Compile a constraint without generating. An error has a `pointer`, `line` and `column`."""
    try:
        content = request.content(pipeline.settings.json_style, pipeline.named_constraints)
        generation = Composition(content).apply(Generation(prompt=()))
        if (summary := await pipeline.summary_of(generation)) is None:
            raise RequestError("The body has no constraint to check.", param=None)
    except RequestError as error:
        status, reply = report(error, pipeline.metrics)
        fault = error.__cause__ if isinstance(error.__cause__, ConstraintError) else None
        place = {name: getattr(fault, name, None) for name in ("pointer", "line", "column")}
        return JSONResponse({"error": reply.error.model_dump() | place}, status)
    return Checked(
        min_tokens=summary.min_tokens,
        shortest=summary.shortest,
        warnings=list(summary.warnings),
    )


def _listed(name: str, named: NamedConstraint) -> Listed:
    return Listed(
        id=name, kind=named.kind, description=named.description, definition=named.definition
    )
