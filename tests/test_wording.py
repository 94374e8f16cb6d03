from harness import wording


def test_only_none_and_all_are_0_and_100_percent():
    shares = 0, 0.0004, 0.005, 0.5, 0.9993, 1, None
    assert [*map(wording.percent, shares)] == ["0%", "<1%", "<1%", "50%", ">99%", "100%", "–"]


def test_names_that_hold_commas_are_not_joined_by_commas():
    assert wording.listing(["s,n=1", "s,n=2", "plain"]) == "s,n=1; s,n=2 and plain"
    assert wording.listing(["1,000", "b", "c"]) == "1,000, b and c"
