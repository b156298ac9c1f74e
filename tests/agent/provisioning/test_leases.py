"""The controller's URLs, from lease files in the forms that dhclient writes."""

import pytest

from ddcos.base.errors import BadInput, DdcosError
from ddcos.ztp.dhcp import checked_url, decode_redirect, encode_redirect
from ddcos_agent.provisioning.leases import urls_in_lease

ONE, TWO = "https://a:1", "https://[::1]:2"


def lease(*statements):
    return "".join(["lease {\n", *(f"  {statement};\n" for statement in statements), "}\n"])


@pytest.mark.parametrize(
    ("text", "urls"),
    [
        (lease('option bootfile-name "https://a:1\\000"'), [ONE]),
        (lease('filename "https://a:1/"'), [ONE]),
        (lease("option unknown-143 0:b:68:74:74:70:73:3a:2f:2f:61:3a:31"), [ONE]),
        (lease(f'option bootfile-name "{ONE}"', f'option sztp-redirect "\\000\\017{TWO}"'), [TWO, ONE]),
        (lease(f'filename "{TWO}"') + lease(f'filename "{ONE}"') + "lease {\n  filename", [ONE]),
    ],
    ids=["67", "file field", "143", "143 first", "last whole lease"],
)
def test_urls_are_read_from_a_lease(tmp_path, text, urls):
    (tmp_path / "leases").write_text(text)
    assert urls_in_lease(tmp_path / "leases") == urls


def test_box_says_what_it_lacks(tmp_path):
    with pytest.raises(DdcosError, match="a DHCP lease in"):
        urls_in_lease(tmp_path / "leases")
    (tmp_path / "leases").write_text(lease('filename "http://a:1"', "option unknown-143 0:ff:68"))
    with pytest.raises(DdcosError, match="an https URL in option 143 or 67"):
        urls_in_lease(tmp_path / "leases")


def test_option_143_is_a_list_of_uris_after_two_byte_lengths():
    assert encode_redirect([ONE, TWO]) == b"\x00\x0bhttps://a:1\x00\x0fhttps://[::1]:2"
    assert decode_redirect(encode_redirect([ONE, TWO])[:-1]) == [ONE]
    with pytest.raises(BadInput, match="255 bytes"):
        encode_redirect([ONE] * 20)


@pytest.mark.parametrize(
    "text", ["http://a", "https://a/x", 'https://a"\nport=53', "https://a:99999", "https://[1]"]
)
def test_url_that_is_not_plain_https_is_refused(text):
    with pytest.raises(BadInput):
        checked_url(text)
