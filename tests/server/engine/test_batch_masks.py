from hypothesis import given
from hypothesis import strategies as st

from logitgate.engine.batch_masks import BatchMasks

MASKS = [bytes([n]) * 8 for n in range(3)]


@given(st.lists(st.lists(st.sampled_from(MASKS), min_size=1, max_size=6), max_size=12))
def test_each_array_holds_its_masks_while_two_more_steps_begin(batches):
    gathering, arrays = BatchMasks(), []
    for step, masks in enumerate(batches):
        arrays.append(gathering.gather(masks))
        for earlier in range(max(step - 2, 0), step + 1):
            assert arrays[earlier].tobytes() == b"".join(batches[earlier])
