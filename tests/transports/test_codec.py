import math

import msgpack
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra import numpy as arrays

from contourflow import limits
from contourflow.transports import codec
from contourflow.transports.codec import Message, MessageError, decode, encode

seeded = settings(derandomize=True, deadline=None, max_examples=150, database=None)
DTYPES = ["?", "i1", "i2", "i4", "i8", "u1", "u2", "u4", "u8", "f2", "f4", "f8", "c8", "c16"]
any_array = arrays.arrays(
    st.sampled_from(DTYPES), arrays.array_shapes(min_dims=0, max_dims=3, min_side=0, max_side=9)
)
scalars = (
    st.none()
    | st.booleans()
    | st.integers(-(2**63), 2**64 - 1)
    | st.floats()
    | st.text()
    | st.binary()
)


def nested(leaves):
    return st.recursive(
        leaves,
        lambda inner: st.lists(inner, max_size=4) | st.dictionaries(st.text(), inner, max_size=4),
        max_leaves=8,
    )


bodies = st.dictionaries(
    st.text(), nested(scalars | any_array | any_array.map(np.transpose)), max_size=3
)


def assert_same(got, sent):
    assert type(got) is type(sent)
    if isinstance(sent, np.ndarray):
        assert (got.dtype, got.shape, got.tobytes()) == (sent.dtype, sent.shape, sent.tobytes())
        assert got.flags.c_contiguous and got.flags.writeable and got.flags.aligned
    elif isinstance(sent, dict):
        assert list(got) == list(sent)
        assert_same(list(got.values()), list(sent.values()))
    elif isinstance(sent, list):
        for pair in zip(got, sent, strict=True):
            assert_same(*pair)
    else:
        assert got == sent or (math.isnan(got) and math.isnan(sent))


def header(body, **changes):
    return msgpack.packb({"v": 1, "kind": "step", "id": 7, "body": body} | changes)


def array(*description):
    return {"a": msgpack.ExtType(1, msgpack.packb(description))}


def decodes_or_is_refused(parts):
    try:
        message = decode(parts)
    except MessageError as error:
        assert str(error)
    else:
        assert (type(message.kind), type(message.id), type(message.body)) == (str, int, dict)


@seeded
@given(bodies)
def test_every_plain_value_comes_back_as_it_was(body):
    message = decode([bytes(part) for part in encode(Message("step", 7, body))])
    assert (message.kind, message.id) == ("step", 7)
    assert_same(message.body, body)


@seeded
@given(st.lists(st.binary(max_size=60), max_size=3))
def test_noise_raises_nothing_but_a_refusal(parts):
    decodes_or_is_refused(parts)


@seeded
@given(bodies, st.data())
def test_a_damaged_header_raises_nothing_but_a_refusal(body, data):
    first, *rest = encode(Message("step", 7, body))
    at = data.draw(st.integers(0, len(first) - 1))
    decodes_or_is_refused([first[:at] + data.draw(st.binary(max_size=2)) + first[at + 1 :], *rest])
    with pytest.raises(MessageError):
        decode([first[:at], *rest])


@seeded
@given(
    st.sampled_from(["<f4", "|u1"]) | nested(scalars),
    nested(st.integers(-2, 2**40)),
    nested(scalars),
)
def test_any_description_of_an_array_raises_nothing_but_a_refusal(dtype, shape, content):
    decodes_or_is_refused([header(array(dtype, shape, content)), bytes(16)])


def test_the_documented_bytes_are_understood():
    parts = [header(array("<u2", [2, 2], 1)), bytes([1, 0, 2, 0, 3, 0, 0, 1])]
    assert decode(parts).body["a"].tolist() == [[1, 2], [3, 256]]


@pytest.mark.parametrize(
    ("parts", "cause"),
    [
        ([], "empty"),
        ([header({}, v=2)], "version 2"),
        ([header({}, kind=3)], "'kind'"),
        ([header([])], "'body'"),
        ([header({}), b"stray"], "belongs to no array"),
        ([header(array("|O", [1], bytes(8)))], "not allowed"),
        ([header(array("<f8", [2**40], 1)), bytes(8)], "lacks its data"),
        ([header(array("|u1", [-1], 1)), bytes(8)], "whole numbers"),
        ([header(array("|u1", [True], 1)), bytes(1)], "whole numbers"),
        ([header({"b": [array("|u1", [8], 1)] * 2}), bytes(8)], "lacks its data"),
        ([header({"a": msgpack.ExtType(9, b"")})], "extension type 9"),
        ([b"\x91" * 100_000], "malformed"),
        ([b"\xdd\xff\xff\xff\xff"], "malformed"),
        ([bytes(codec.MAX_HEADER_BYTES + 1)], "header is past the limit"),
        ([header({}), *[bytes(2**20)] * 256], "message is past the limit"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_refusal_names_its_cause(parts, cause):
    with pytest.raises(MessageError, match=cause):
        decode(parts)


@pytest.mark.parametrize("value", [object(), np.array(["text"]), np.array([None]), 2**70])
def test_what_is_not_plain_is_not_sent(value):
    with pytest.raises(MessageError, match="cannot be encoded"):
        encode(Message("step", 1, {"value": value}))


def test_the_stated_limit_is_the_codecs_and_fits_the_largest_frame():
    assert limits.MAX_FRAME_PIXELS * 3 < codec.MAX_MESSAGE_BYTES
