import msgspec
from hypothesis import given, settings
from hypothesis import strategies as st

from ddcos_controller.intent.patches import Patch, difference, patched

_ITEMS = st.lists(st.integers(0, 5).map(lambda n: {"n": n}), max_size=8)
_DOCUMENTS = st.dictionaries(st.sampled_from("abc"), _ITEMS | st.text(max_size=1))


@settings(max_examples=50)
@given(_DOCUMENTS, _DOCUMENTS)
def test_stored_patch_gives_the_new_document_in_its_order(old, new):
    patch = msgspec.json.decode(msgspec.json.encode(difference(old, new)), type=Patch)
    assert list(patched(old, patch).items()) == list(new.items())


def test_scattered_changes_of_a_long_list_cost_their_own_size():
    old = [{"prefix": f"10.{n // 256}.{n % 256}.0/24"} for n in range(10_000)]
    new = [*old[1:5000], {"prefix": "new"}, *old[5001:9000], *old[9002:]]
    assert len(msgspec.json.encode(difference({"routes": old}, {"routes": new}))) < 150
