from hypothesis import given
from hypothesis import strategies as st

from logitgate_grammar.tokens.vocabulary import Trie


@given(st.lists(st.binary(max_size=4), min_size=1, max_size=12).filter(any))
def test_the_trie_holds_each_prefix_once_and_leads_to_each_token(pieces):
    trie, texts = Trie(pieces), [b""]
    for node, text in enumerate(texts):  # it grows meanwhile
        children = range(trie.first_child[node], trie.first_child[node] + trie.fanout[node])
        texts += [text + bytes([trie.byte[child]]) for child in children]
    assert sorted(texts) == sorted({piece[:end] for piece in pieces for end in range(5)})
    assert [texts[node] for node in trie.node_of_token] == pieces
