from ddcos_controller.telemetry.alarms import CERTIFICATE_EXPIRING, Alarm
from ddcos_controller.telemetry.service import Telemetry


async def test_another_services_alarm_stands_for_as_long_as_it_gives_it(tmp_path):
    telemetry = Telemetry(None, tmp_path / "history.db")
    given = [Alarm(CERTIFICATE_EXPIRING, "ncp-1-1", "it ends in 3 days")]
    telemetry.alarm_sources.append(lambda: given)
    assert [alarm.text for alarm in telemetry.alarms()] == ["it ends in 3 days"]
    given.clear()
    assert telemetry.alarms() == []
    assert [spell.kind for spell in telemetry.journal.cleared(0)] == [CERTIFICATE_EXPIRING]
    await telemetry.close()
