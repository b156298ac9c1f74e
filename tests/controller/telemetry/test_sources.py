import sqlite3
from contextlib import closing

from ddcos_controller.telemetry.alarms import CERTIFICATE_EXPIRING, Alarm
from ddcos_controller.telemetry.service import Telemetry
from tests.controller.running import running_site
from tests.support import eventually


async def test_another_services_alarm_stands_for_as_long_as_it_gives_it(tmp_path):
    telemetry = Telemetry(None, tmp_path / "history.db")
    given = [Alarm(CERTIFICATE_EXPIRING, "ncp-1-1", "it ends in 3 days")]
    telemetry.alarm_sources.append(lambda: given)
    assert [alarm.text for alarm in telemetry.alarms()] == ["it ends in 3 days"]
    given.clear()
    assert telemetry.alarms() == []
    assert [record.kind for record in telemetry.history.cleared(0)] == [CERTIFICATE_EXPIRING]
    await telemetry.close()


async def test_a_store_that_cannot_be_written_is_an_alarm_with_its_cause(tmp_path, slow_sampling):
    async with running_site(tmp_path) as site:
        with closing(sqlite3.connect(site.replica.folder / "controller.db")) as db:
            db.execute("CREATE TRIGGER t BEFORE INSERT ON entry BEGIN SELECT RAISE(FAIL, 'worn out'); END")
            assert (await site.api.post("tokens", json={"name": "noc"})).is_error
            (alarm,) = [each for each in (await site.get("status"))["alarms"] if each["resource"] == "store"]
            assert alarm["kind"] == "store-failing" and "worn out" in alarm["text"]
            assert "ddcos_controller_store_up 0.0" in (await site.api.get(f"{site.url}/metrics")).text
            db.execute("DROP TRIGGER t")

        async def cleared():
            return not (await site.get("status"))["alarms"]

        await eventually(cleared)
