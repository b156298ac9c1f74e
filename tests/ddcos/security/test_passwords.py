import subprocess

import pytest

from ddcos.base.errors import BadInput
from ddcos.security.passwords import MAX_PASSWORD_BYTES, hash_password, storable, verify_password
from tests.support import require

PASSWORDS = [
    "a",
    "correct horse",
    "Zürich 机房",
    "$6$x$y",
    *("p" * n for n in (15, 16, 17, 32, 33, 64, 65, 200)),
]


def openssl(scheme, salt, passwords):
    command = [require("openssl"), "passwd", f"-{scheme}", "-salt", salt, "-stdin"]
    text = "".join(f"{password}\n" for password in passwords)
    return (
        subprocess.run(command, input=text.encode(), capture_output=True, check=True).stdout.decode().split()
    )


@pytest.mark.parametrize(
    ("scheme", "salt"),
    [
        ("1", "s"),
        ("1", "8chars./"),
        ("5", "salt"),
        ("6", "sixteen.chars/16"),
        ("5", "rounds=1000$a"),
        ("6", "rounds=1234$b"),
    ],
)
def test_hashes_made_by_openssl_match_their_password_and_no_other(scheme, salt):
    hashes = openssl(scheme, salt, PASSWORDS)
    assert [verify_password(p, h) for p, h in zip(PASSWORDS, hashes, strict=True)] == [True] * len(PASSWORDS)
    assert not verify_password("b", hashes[0])


def test_clear_text_is_stored_as_the_hash_that_openssl_computes():
    stored = storable("$0$Zürich")
    assert [stored] == openssl("6", stored.split("$")[2], ["Zürich"])
    assert storable(stored) == stored
    assert storable("$0$Zürich") != stored


@pytest.mark.parametrize("value", ["hunter2", "$0$", "$2b$hunter2", "$6$rounds=999999999$s$" + "a" * 86])
def test_unusable_password_values_are_refused_without_being_repeated(value):
    with pytest.raises(BadInput) as refusal:
        storable(value)
    assert "hunter2" not in str(refusal.value)


def test_only_a_hash_can_match():
    assert not verify_password("secret", "$0$secret")
    assert not verify_password("", "")
    assert not verify_password("x", "$6$rounds=999999999$s$" + "a" * 86)
    assert not verify_password("x" * (MAX_PASSWORD_BYTES + 1), hash_password("x"))


@pytest.mark.parametrize(
    ("scheme", "salt", "stored_as"),
    [("6", "rounds=1000$a", "rounds=10$a"), ("1", "8chars./", "8chars./more")],
)
def test_too_few_rounds_or_too_long_a_salt_count_as_crypt_counts_them(scheme, salt, stored_as):
    (made,) = openssl(scheme, salt, ["secret"])
    assert verify_password("secret", made.replace(salt, stored_as))


@pytest.mark.parametrize(
    ("password", "reason"),
    [("x" * (MAX_PASSWORD_BYTES + 1), "1 to 1024 bytes"), ("a\0b", "NUL")],
    ids=["long", "nul"],
)
def test_a_password_that_cannot_be_hashed_is_refused_and_matches_nothing(password, reason):
    with pytest.raises(BadInput, match=reason):
        hash_password(password)
    assert not verify_password(password, hash_password("a"))
