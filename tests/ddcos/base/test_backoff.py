from ddcos.base.backoff import Backoff


def test_waits_double_up_to_the_bound():
    backoff = Backoff(1, 10)
    for longest_s in [1, 2, 4, 8, *[10] * 2000]:
        assert longest_s / 2 <= backoff.next_s() <= longest_s


def test_a_success_makes_the_next_wait_short_again():
    backoff = Backoff(1, 10)
    assert [backoff.next_s() for _ in range(5)][-1] >= 5
    backoff.reset()
    assert backoff.next_s() <= 1


def test_those_that_fail_together_do_not_return_together():
    assert len({Backoff(1, 10).next_s() for _ in range(100)}) > 90
