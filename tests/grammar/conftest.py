from functools import cache
from importlib.resources import files

import pytest
from sentencepiece import SentencePieceProcessor
from tokenizers import Tokenizer, decoders, models, pre_tokenizers

from logitgate_grammar import Vocabulary

MODELS = {
    "smollm2": "HuggingFaceTB/SmolLM2-135M-Instruct",
    "gpt2": "openai-community/gpt2",
    "smollm3": "HuggingFaceTB/SmolLM3-3B",
}


def sentencepiece_with_byte_fallback():
    """Mistral 7B's pieces, which come with vLLM. It has two EOS ids and logits to spare."""
    model = SentencePieceProcessor(str(files("mistral_common") / "data" / "tokenizer.model.v1"))
    pieces = [(model.id_to_piece(i), model.get_score(i)) for i in range(model.vocab_size())]
    tokenizer = Tokenizer(models.Unigram(pieces, unk_id=0, byte_fallback=True))
    tokenizer.pre_tokenizer = pre_tokenizers.Metaspace(prepend_scheme="first", split=False)
    tokenizer.decoder = decoders.Sequence(
        [decoders.Replace("▁", " "), decoders.ByteFallback(), decoders.Fuse()]
    )
    tokenizer.add_special_tokens(["<unk>", "<s>", "</s>"])
    return Vocabulary(tokenizer, eos_tokens=[2, 1], size=32_070)


@cache
def load(name):
    if name == "sentencepiece":
        return sentencepiece_with_byte_fallback()
    return Vocabulary.from_pretrained(MODELS[name])


@pytest.fixture(scope="session")
def vocabulary():
    return load("smollm2")


@pytest.fixture(scope="session", params=[*MODELS, "sentencepiece"])
def any_vocabulary(request):
    return load(request.param)
