from hypothesis import given
from hypothesis import strategies as st

from logitgate.pipeline.output.detokenizer import Detokenizer

texts = st.text("ab é🦉", max_size=20)


@given(texts, st.lists(texts.filter(bool), max_size=3), st.data())
def test_the_stream_is_the_text_up_to_any_stop_that_just_ended(text, stops, data):
    """However bytes are split, nothing is released that a stop string could still cut."""
    stream, rest, seen, shown = Detokenizer(stops), text.encode(), b"", ""
    while rest:
        size = data.draw(st.integers(1, 5))
        before, seen, rest = len(seen), seen + rest[:size], rest[size:]
        stream.add(seen[before:])
        shown += stream.release()
        cuts = [
            start
            for stop in map(str.encode, stops)
            for start in range(len(seen))
            if seen.startswith(stop, start) and start + len(stop) > before
        ]
        assert stream.stop_offset == min(cuts, default=None)
        if cuts and data.draw(st.booleans()):
            cut = data.draw(st.sampled_from(cuts))
            assert shown + stream.finish(cut) == seen[:cut].decode()
            return
    assert shown + stream.finish(None) == text


def test_text_that_cannot_start_a_stop_string_is_not_held():
    stream = Detokenizer(["END"])
    stream.add(b"EN of EN")
    assert stream.release() == "EN of "
