import math

import pytest
from hypothesis import given
from hypothesis import strategies as st

from logitgate.deciding.forks import forks_of, option_logprobs

END = 9
ANSWERS = st.lists(
    st.lists(st.integers(0, 3), max_size=5).map(lambda tokens: (*tokens, END)),
    min_size=2,
    max_size=20,
    unique=True,
)


@given(ANSWERS, st.data())
def test_the_forks_give_back_the_distribution_that_their_weights_came_from(answers, data):
    masses = [data.draw(st.floats(1e-6, 1)) for _ in answers]

    def mass(start):
        return sum(
            m for m, each in zip(masses, answers, strict=True) if each[: len(start)] == start
        )

    forks = forks_of(answers)
    weights = [{t: math.log(mass((*fork.stem, t))) + 7 for t in fork.branches} for fork in forks]
    found = list(map(math.exp, option_logprobs(forks, weights)))
    assert found == pytest.approx([each / sum(masses) for each in masses])
    assert sum(len(fork.branches) - 1 for fork in forks) == len(answers) - 1
    assert all(len(fork.branches) > 1 for fork in forks)


def test_an_answer_that_begins_another_is_refused():
    with pytest.raises(ValueError, match=r"\[2, 0\]"):
        forks_of([(1, 2, 3), (4,), (1, 2)])


def test_an_impossible_token_leaves_finite_numbers():
    possible, impossible = option_logprobs(forks_of([(1,), (2,)]), [{1: -3.0}])
    assert (possible, math.exp(impossible), math.isfinite(impossible)) == (0, 0, True)
