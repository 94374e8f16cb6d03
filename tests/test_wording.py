from harness import wording


def test_only_none_and_all_are_0_and_100_percent():
    shares = 0, 0.0004, 0.005, 0.5, 0.9993, 1, None
    assert [*map(wording.percent, shares)] == ["0%", "<1%", "<1%", "50%", ">99%", "100%", "–"]
