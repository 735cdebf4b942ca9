from monstrum.core import limits
from monstrum.core.models import RateWindow


def test_limit_counts_per_key_and_starts_afresh_in_the_next_window(monkeypatch):
    monkeypatch.setattr(limits, "time", clock := type("Clock", (), {"time": lambda: 1000}))
    assert [limits.allow("a", 2, 60) for _ in range(3)] == [True, True, False]
    assert limits.allow("b", 2, 60)
    clock.time = lambda: 1061
    assert limits.allow("a", 2, 60)
    limits.forget_past()
    assert RateWindow.objects.count() == 1
