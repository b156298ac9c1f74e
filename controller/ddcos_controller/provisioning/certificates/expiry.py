"""A certificate's place and dates, and what to say when it is about to end."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from datetime import datetime, timedelta

from ddcos.security.certificates import Certificate
from ddcos_controller.telemetry.alarms import CERTIFICATE_EXPIRING, Alarm

WARN_WITHIN = timedelta(days=30)


@dataclass(frozen=True, slots=True)
class Expiry:
    resource: str
    """A box, or `controller`."""
    use: str
    certificate: Certificate
    remedy: str
    renews: bool = False

    def is_near(self, now: datetime) -> bool:
        return now < self.certificate.begins or self.certificate.expires - now < WARN_WITHIN

    def describe(self, now: datetime) -> str:
        begins, expires = self.certificate.begins, self.certificate.expires
        if now < begins:
            when = f"is not valid before {begins:%Y-%m-%d} by this controller's clock"
        else:
            when = f"{'expires' if now < expires else 'expired'} on {expires:%Y-%m-%d}"
        return f"the {self.use} certificate {when}; {self.remedy}"


def expiry_alarms(expiries: Iterable[Expiry], now: datetime) -> Iterator[Alarm]:
    """One for each resource. A certificate that many boxes share, such as a CA's, is told of once."""
    sharing: dict[tuple[str, Certificate], list[Expiry]] = {}
    for expiry in expiries:
        if expiry.is_near(now):
            sharing.setdefault((expiry.use, expiry.certificate), []).append(expiry)
    alarms: dict[str, Alarm] = {}
    for first, *others in sharing.values():
        text, affects = first.describe(now), [each.resource for each in others]
        if earlier := alarms.get(first.resource):
            text, affects = f"{earlier.text}. Also, {text}", [*dict.fromkeys(earlier.affects + affects)]
        alarms[first.resource] = Alarm(CERTIFICATE_EXPIRING, first.resource, text, affects)
    yield from alarms.values()
