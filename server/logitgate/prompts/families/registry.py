"""All the formats. Where a template fits several, the first counts."""

from logitgate.prompts.families import (
    deepseek,
    gemma,
    generic,
    glm,
    gpt_oss,
    granite,
    hermes,
    kimi,
    llama,
    mistral,
    qwen,
)

CALL_FORMATS = {
    format_.name: format_
    for format_ in (
        qwen.CALLS,
        glm.CALLS,
        glm.CALLS_IN_LINE,
        hermes.CALLS,
        llama.CALLS,
        mistral.CALLS,
        mistral.LISTED_CALLS,
        deepseek.V3_CALLS,
        deepseek.V3_1_CALLS,
        deepseek.V3_2_CALLS,
        deepseek.V4_CALLS,
        kimi.CALLS,
        gpt_oss.CALLS,
        gemma.CALLS,
        granite.CALLS,
        generic.CALLS,
    )
}
THOUGHT_FORMATS = (
    granite.THOUGHTS,
    generic.THOUGHTS,
    generic.THOUGHTS_IN_LINE,
    mistral.THOUGHTS,
    gpt_oss.THOUGHTS,
    gemma.THOUGHTS,
)
