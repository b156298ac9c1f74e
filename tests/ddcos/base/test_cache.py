from ddcos.base.cache import AgingCache


def test_keys_in_use_are_made_once_and_the_others_are_forgotten():
    made, now_s = [], 0

    def make(key):
        made.append(key)
        return -key

    cache = AgingCache(make, 1_000_000, lambda: now_s)
    for minute in range(1, 11):
        now_s += 61
        for key in (0, *range(5000 * minute, 5000 * (minute + 1))):
            assert cache[key] == -key
    assert made.count(0) == 1 and len(made) == 50_001
    assert (cache[5000], made[-1]) == (-5000, 5000) and len(cache) < 10_000


def test_a_flood_of_keys_stays_within_the_limit():
    cache = AgingCache(str, 100)
    assert [cache[key] for key in range(1000)] == list(map(str, range(1000))) and len(cache) <= 100
