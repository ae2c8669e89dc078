from hypothesis import strategies as st

from . import boxes
from .cases import Scene

sides = st.integers(1, 40)
scenes = st.builds(
    Scene,
    name=st.integers(0, 2**16).map(str),  # seeds the pixels and the boxes
    size=st.tuples(sides, sides),
    bins=st.tuples(st.integers(1, 8), st.integers(1, 8)),
    channels=st.integers(1, 4) | st.integers(5, 70),
    batch=st.integers(1, 3),
    draw=st.sampled_from([boxes.scattered, boxes.inside, boxes.tiny]),
    count=st.integers(1, 9),
    ratio=st.sampled_from([0, 1, 2, 3, 5]),
    scale=st.sampled_from([1, 0.25, 0.0625, 0.3, 1.7]),
)
