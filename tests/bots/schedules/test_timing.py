from datetime import datetime

import pytest

from bots.schedules import timing


def times(owner, cron, after, count, zone="UTC", **more):
    body = {"cron": cron, "timezone": zone, "after": after, "count": count, **more}
    reply = owner.api.post("/api/v1/schedules/preview/", body)
    assert reply.status_code == 200, reply.data
    return reply.json()["times"]


def test_daylight_saving_changes_fire_once(owner):
    york = "America/New_York"
    assert times(owner, "30 2 * * *", "2027-03-14T00:00Z", 2, york) == [
        "2027-03-14T07:00:00Z",
        "2027-03-15T06:30:00Z",
    ]
    assert times(owner, "30 1 * * *", "2027-11-07T00:00Z", 2, york) == [
        "2027-11-07T05:30:00Z",
        "2027-11-08T06:30:00Z",
    ]
    # Asked during the second pass of 01:00 to 02:00, the first pass is not offered again.
    assert times(owner, "30 1 * * *", "2027-11-07T06:10Z", 1, york) == ["2027-11-08T06:30:00Z"]


def test_day_fields_are_alternatives_and_sunday_is_also_seven(owner):
    february = times(owner, "0 0 1,15 * 5", "2027-01-31T12:00Z", 6)
    assert [datetime.fromisoformat(each).day for each in february] == [1, 5, 12, 15, 19, 26]
    assert times(owner, " 0  0 * * 7 ", "2027-02-01T00:00Z", 1, " utc ") == ["2027-02-07T00:00:00Z"]


def test_day_31_in_simple_mode_is_the_last_day(owner):
    simple = {"frequency": "Monthly", "day": 31, "time": "18:30"}
    found = times(owner, "", "2027-02-01T00:00Z", 3, simple=simple)
    assert [each[5:16] for each in found] == ["02-28T18:30", "03-31T18:30", "04-30T18:30"]
    assert timing.to_simple("30 18 L * *") == {**simple, "frequency": "monthly"}


def test_bad_input_names_its_field(owner):
    cases = [
        ({"cron": "61 * * * *"}, "cron", "minute"),
        ({"cron": "* * * * * *"}, "cron", "five fields"),
        ({"cron": "0 0 30 2 *"}, "cron", "never fires"),
        ({"cron": "0 0 */20 * 1#2"}, "cron", "never fires"),
        ({}, "cron", "five fields"),
        ({"cron": "@daily", "timezone": "Asia/Shangai"}, "timezone", "Asia/Shanghai"),
        ({"cron": "@daily", "after": "9999-12-31T23:59Z"}, "after", "years"),
        ({"cron": "@daily", "count": 10**6}, "count", "1000"),
    ]
    for body, field, text in cases:
        reply = owner.api.post("/api/v1/schedules/preview/", body)
        assert reply.status_code == 400
        assert text in str(reply.data[field])


@pytest.mark.parametrize(("cron", "gap"), [("0,59 0,23 * * *", 1), ("*/25 * * * *", 10)])
def test_shortest_gap_counts_across_hours_and_midnight(cron, gap):
    assert timing.shortest_gap(cron) == gap
