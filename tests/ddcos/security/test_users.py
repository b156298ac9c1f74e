import asyncio
import threading

import pytest

from ddcos.base.errors import BadInput
from ddcos.security import users
from ddcos.security.passwords import hash_password
from ddcos.security.pki import Authority, new_host_key, public_host_key
from ddcos.security.throttle import FREE_FAILURES, MAX_WAITING, Throttle
from ddcos.security.users import Authenticator, User, UserRole, ssh_key_data

HERE, THERE = "192.0.2.1", "192.0.2.2"


@pytest.fixture
def admin():
    return User("admin", UserRole.ADMIN, hash_password("right"))


async def exhaust(auth):
    for _ in range(FREE_FAILURES):
        assert await auth.by_password("admin", "wrong", HERE) is None


async def test_nobody_logs_in_without_a_configured_password(admin):
    auth = Authenticator([admin, User("keys-only")])
    assert await auth.by_password("admin", "right", HERE) == admin
    assert await auth.by_password("keys-only", "", HERE) is None
    assert await auth.by_password("stranger", "right", HERE) is None
    assert await Authenticator().by_password("admin", "right", HERE) is None


async def test_boxes_of_one_process_hash_a_password_once_and_off_the_loop(admin, monkeypatch):
    threads, verify = [], users.verify_password
    monkeypatch.setattr(
        users, "verify_password", lambda *a: threads.append(threading.current_thread()) or verify(*a)
    )
    logins = [Authenticator([admin]).by_password("admin", "right", HERE) for _ in range(50)]
    assert await asyncio.gather(*logins) == [admin] * 50
    assert 1 <= len(threads) <= 2  # one for each hashing thread
    assert threading.current_thread() not in threads


async def test_old_password_stops_working_on_a_connection_that_proved_it(admin):
    auth = Authenticator([admin])
    assert await auth.by_password("admin", "right", HERE, connection="c")
    auth.set_users([User("admin", UserRole.ADMIN, hash_password("new"))])
    assert await auth.by_password("admin", "right", HERE, connection="c") is None
    auth.set_users([])
    assert await auth.by_password("admin", "right", HERE, connection="c") is None


async def test_guessing_slows_its_own_address_only(admin):
    auth = Authenticator([admin], Throttle(first_delay_s=1000, max_delay_s=1000))
    assert await auth.by_password("admin", "right", HERE, connection="established")
    await exhaust(auth)
    waiting = [asyncio.create_task(auth.by_password("admin", "right", HERE)) for _ in range(MAX_WAITING)]
    await asyncio.sleep(0)
    assert await auth.by_password("admin", "right", THERE) == admin
    assert await auth.by_password("admin", "right", HERE, connection="established") == admin
    assert await auth.by_password("admin", "right", HERE) is None
    assert not any(task.done() for task in waiting)
    for task in waiting:
        task.cancel()


async def test_right_password_gets_in_after_the_wait_and_failures_are_reported(admin):
    auth, failures = Authenticator([admin], Throttle(first_delay_s=0.01)), []
    auth.on_failure = lambda *failure: failures.append(failure)
    await exhaust(auth)
    assert await auth.by_password("admin", "right", HERE) == admin
    assert failures == [("admin", HERE, "", "wrong name or password")] * FREE_FAILURES


def test_delay_doubles_up_to_its_limit():
    throttle, delays = Throttle(first_delay_s=1000, max_delay_s=4000), []
    for _ in range(6):
        throttle.failed(HERE)
        delays.append(round(throttle.delay_s(HERE), -3))
    assert delays == [0, 0, 1000, 2000, 4000, 4000]


def test_keys_and_certificates_name_their_own_user_only(admin):
    key = ssh_key_data(public_host_key(new_host_key()) + " ops@laptop")
    ops = User("ops", ssh_keys=(key,))
    auth, ca = Authenticator([admin, ops]), Authority.create()
    assert auth.by_ssh_key("ops", key) == ops
    assert auth.by_ssh_key("admin", key) is None
    assert auth.by_certificate(ca.issue_client("ops").certificate) == ops
    assert auth.by_certificate(ca.issue_client("stranger").certificate) is None
    assert auth.by_certificate(b"junk") is None
    assert admin.password_hash not in repr(admin)
    with pytest.raises(BadInput, match=r"\.pub"):
        ssh_key_data("AAAA")


async def test_login_abandoned_while_it_is_checked_counts_as_a_failure(admin):
    throttle = Throttle(first_delay_s=1000, max_delay_s=1000)
    auth = Authenticator([admin], throttle)
    for _ in range(FREE_FAILURES):
        login = asyncio.create_task(auth.by_password("admin", "wrong", HERE))
        await asyncio.sleep(0)
        login.cancel()
        await asyncio.wait([login])
    assert throttle.delay_s(HERE) > 0
