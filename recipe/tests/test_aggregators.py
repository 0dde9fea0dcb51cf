from aggregators import learns


def test_appo_learns_through_an_aggregator():
    learns("APPO", aggregators=1, learners=0)
