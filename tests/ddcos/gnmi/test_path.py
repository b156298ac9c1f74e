import pytest
from hypothesis import given
from hypothesis import strategies as st
from pygnmi.create_gnmi_path import gnmi_path_generator

from ddcos.gnmi import wire
from ddcos.gnmi.batch import decode_batch, decode_value
from ddcos.gnmi.errors import GnmiError
from ddcos.gnmi.path import Elem, Path, join_messages, parse_path
from ddcos.gnmi.stubs import gnmi_pb2 as pb

names = st.from_regex(r"([a-z]{1,3}:)?[a-z][a-z0-9.-]{0,4}", fullmatch=True)
key_values = st.text(st.sampled_from("a/[]=\\:*\n 机"), max_size=6) | st.text(max_size=200)
keys = st.dictionaries(names, key_values, max_size=3).map(lambda given: tuple(sorted(given.items())))
paths = st.builds(Path, st.lists(st.builds(Elem, names, keys), max_size=4), st.sampled_from(["", "rfc7951"]))


@given(paths)
def test_a_path_survives_text_and_protobuf(path):
    assert parse_path(str(path)) == path
    assert join_messages(pb.Path(), path.to_message()) == path


@given(st.text(st.sampled_from("ab/[]=\\:*."), max_size=20))
def test_any_text_is_a_path_or_a_clear_error(text):
    try:
        path = parse_path(text)
    except GnmiError as error:
        assert "character" in str(error)
    else:
        assert parse_path(str(path)) == path


@given(paths, st.integers(-(2**63), 2**63 - 1), st.integers(0, 2**63 - 1))
def test_our_bytes_are_what_protobuf_would_write(path, number, timestamp):
    encoded = wire.origin(path.origin) + b"".join(map(wire.elem, path.elems))
    items = [wire.update(encoded, wire.int_value(number)), wire.delete(encoded)]
    response = wire.notification(timestamp, wire.prefix("", "box"), items)
    assert pb.SubscribeResponse.FromString(response).update == pb.Notification(
        timestamp=timestamp,
        prefix={"target": "box"},
        update=[{"path": path.to_message(), "val": {"int_val": number}}],
        delete=[path.to_message()],
    )
    batch = decode_batch(response)
    assert (batch.timestamp_ns, batch.updates, batch.deletes) == (timestamp, [(path, number)], [path])


@pytest.mark.parametrize("text", ["/", "a/b/", "/a[x=1.2.5.0/24][y=2]/m:b", "rfc7951:/a[x=*]/.../b"])
def test_text_means_what_it_means_to_pygnmi(text):
    assert parse_path(text).to_message() == pb.Path.FromString(gnmi_path_generator(text).SerializeToString())


@pytest.mark.parametrize("text", ["/a//b", "/a[x]", "/a[x=1", "/a[x=1]b", "/a[x=1][x=2]", "/a" * 65])
def test_malformed_text_is_refused(text):
    with pytest.raises(GnmiError):
        parse_path(text)


def test_a_streamed_prefix_is_joined_and_the_path_is_shared():
    update = {"path": parse_path("/m:b[k=1]/c").to_message(), "val": {"json_val": b"[1]"}}
    encoded = pb.SubscribeResponse(update={"prefix": {"elem": [{"name": "a"}]}, "update": [update]})
    [(path, value)] = decode_batch(encoded.SerializeToString()).updates
    assert (path.names, path.key_values, path.key("k"), value) == (("a", "b", "c"), ("1",), "1", [1])
    assert decode_batch(encoded.SerializeToString()).updates[0][0] is path


def test_streamed_paths_share_the_elements_that_they_have_in_common():
    texts = ("/voqs/worst[port=eth1]/drops", "/voqs/worst[port=eth1]/bytes")
    updates = [{"path": parse_path(text).to_message(), "val": {"uint_val": 1}} for text in texts]
    batch = decode_batch(pb.SubscribeResponse(update={"update": updates}).SerializeToString())
    first, second = (path for path, _ in batch.updates)
    assert (str(first), str(second)) == texts
    assert first.elems[1] is second.elems[1]


typed_values = st.one_of(
    st.fixed_dictionaries({kind: values})
    for kind, values in {
        "uint_val": st.integers(0, 2**64 - 1),
        "int_val": st.integers(-(2**63), 2**63 - 1),
        "string_val": st.text(max_size=5),
        "bool_val": st.booleans(),
        "double_val": st.floats(allow_nan=False),
        "json_ietf_val": st.just(b'{"a":1}'),
        "leaflist_val": st.just({"element": [{"string_val": "a"}, {"uint_val": 1}]}),
    }.items()
)
some_paths = st.sampled_from(["/", "/a", "/a[k=1]/b"]).map(lambda text: parse_path(text).to_message())
whole_updates = st.fixed_dictionaries({"path": some_paths, "val": typed_values})
any_updates = st.fixed_dictionaries({}, optional={"path": some_paths, "val": typed_values | st.just({})})


@given(st.lists(whole_updates, max_size=8) | st.lists(any_updates, max_size=4))
def test_each_streamed_value_stays_with_its_path(updates):
    response = pb.SubscribeResponse(update={"update": updates})
    one_by_one = [(join_messages(pb.Path(), u.path), decode_value(u.val)) for u in response.update.update]
    assert repr(decode_batch(response.SerializeToString()).updates) == repr(one_by_one)
