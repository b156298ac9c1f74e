from ddcos.security.audit import AuditLog
from ddcos.security.passwords import hash_password


def test_numbers_continue_after_a_restart_that_tore_the_last_line(tmp_path):
    path = tmp_path / "audit.log"
    AuditLog(path).record("admin", "netconf", "commit", "first")
    path.write_bytes(path.read_bytes() + b'{"sequence":2,"time')
    AuditLog(path).record("ops", "gnmi", "commit", "second")
    assert [(e.sequence, e.user, e.detail) for e in AuditLog(path).entries()] == [
        (1, "admin", "first"),
        (2, "ops", "second"),
    ]
    assert path.stat().st_mode & 0o777 == 0o600


def test_log_keeps_the_newest_entries_within_its_size(tmp_path):
    log = AuditLog(tmp_path / "audit.log", max_file_bytes=1000)
    for number in range(60):
        log.record("admin", "netconf", "commit", str(number))
    numbers = [entry.sequence for entry in log.entries()]
    assert 1 < numbers[0] < 55 and numbers == list(range(numbers[0], 61))
    assert sum(path.stat().st_size for path in tmp_path.iterdir()) <= 2000
    assert [entry.sequence for entry in log.entries(after=58)] == [59, 60]
    assert [entry.sequence for entry in log.entries(limit=1)] == [60]


def test_entry_that_the_disk_refused_is_written_later(tmp_path):
    blocker = tmp_path / "box"
    blocker.touch()
    log = AuditLog(blocker / "audit.log")
    log.record("admin", "netconf", "commit", "refused")
    assert [entry.detail for entry in log.entries()] == ["refused"]
    blocker.unlink()
    log.record("admin", "netconf", "commit", "taken")
    assert [entry.detail for entry in AuditLog(blocker / "audit.log").entries()] == ["refused", "taken"]


def test_passwords_and_control_characters_never_enter_the_log():
    entry = AuditLog().record("a\x1b[2J\nb", "netconf", "commit", f"{hash_password('x')} and $0$two words")
    assert (entry.user, entry.detail) == ("a [2J b", "<redacted> and <redacted>")


def test_wrong_passwords_cannot_push_changes_out_of_the_log(monkeypatch):
    log = AuditLog()
    log.record("admin", "netconf", "commit")
    for _ in range(1020):
        log.login_failed("stranger", "192.0.2.1", "netconf")
    assert [entry.operation for entry in log.entries()] == ["commit"] + ["login"] * 20
    monkeypatch.setattr("ddcos.security.audit.LOGIN_WINDOW_S", 0)
    log.login_failed("stranger", "192.0.2.1", "netconf")
    assert log.entries()[-1].detail == "after 1000 unlisted failures"
