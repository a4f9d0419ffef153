from triage.targets import TARGETS, nearest_target


def test_a_gpu_that_the_table_lacks_gets_the_nearest_limits():
    assert nearest_target("cuda:90") == TARGETS["cuda:90"]
    newer = nearest_target("cuda:130")
    assert (newer.arch, newer.shared_per_sm) == (130, TARGETS["cuda:121"].shared_per_sm)
