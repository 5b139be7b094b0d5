import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from targets import PIECES, TARGETS


@pytest.mark.parametrize("name", TARGETS)
@settings(max_examples=300)
@given(data=st.data(), size=st.integers(1, 40))
def test_what_must_hold_for_any_input(name, data, size):
    pieces = st.lists(st.sampled_from(PIECES[name]) | st.text(max_size=2), max_size=25)
    TARGETS[name]("".join(data.draw(pieces)), size)
