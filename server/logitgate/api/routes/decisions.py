"""The endpoint that weighs options."""

from fastapi import APIRouter, Request, Response

from logitgate.api.replies.decisions import DecisionBody, decision_body
from logitgate.api.replies.transport import whole_reply
from logitgate.api.requests.decisions import DecisionRequest
from logitgate.api.routes.dependencies import ParsedRoute, PipelineDep
from logitgate.api.translation import scheduling_of
from logitgate.flow.offloading import by_size

router = APIRouter(route_class=ParsedRoute)


@router.post("/v1/decisions", response_model=DecisionBody)
async def decide(request: DecisionRequest, http: Request, pipeline: PipelineDep) -> Response:
    """Answer questions about an input, with a probability for every option."""
    scheduling = scheduling_of(request, pipeline.settings)
    inquiry = await by_size(len(http.state.body), request.inquiry, scheduling)
    verdicts = await pipeline.decide(inquiry, http.state.ticket)
    model = scheduling.adapter or pipeline.settings.model_name
    return whole_reply(decision_body(model, request.questions, verdicts))
