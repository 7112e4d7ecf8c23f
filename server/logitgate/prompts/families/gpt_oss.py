"""gpt-oss, whose turn is a row of messages on channels."""

from logitgate.prompts.families.formats import NAME, CallFormat, ThoughtFormat

_MARKERS = ("<|start|>", "<|channel|>", "<|constrain|>", "<|message|>", "<|end|>", "<|call|>")
_RECIPIENT, _CHANNEL = f" to=functions.{NAME}", "<|channel|>commentary"

CALLS = CallFormat(
    name="gpt-oss",
    # The template names the recipient first, and the model mostly names the channel first.
    heads=tuple(
        f"{address}{kind}<|message|>"
        for address in (_CHANNEL + _RECIPIENT, _RECIPIENT + _CHANNEL)
        for kind in (" <|constrain|>json", "<|constrain|>json", " json", "")
    ),
    tails=("",),
    triggers=(" to=functions.", _CHANNEL),
    markers=_MARKERS,
    separators=(),
    closings=("", "<|call|>"),
    follows_text=False,
    signs=("<|channel|>commentary",),
)

THOUGHTS = ThoughtFormat(
    name="gpt-oss",
    openings=("<|channel|>analysis<|message|>",),
    closing="<|end|>",
    markers=_MARKERS,
    sign="<|channel|>final",
    gaps=("<|start|>assistant",),
    answer_openings=tuple(
        f"<|channel|>final{kind}<|message|>"
        for kind in ("", " <|constrain|>json", " <|constrain|>JSON")
    ),
    efforts={"medium": "medium"}
    | dict.fromkeys(["none", "minimal", "low"], "low")
    | dict.fromkeys(["high", "xhigh", "max"], "high"),
)
