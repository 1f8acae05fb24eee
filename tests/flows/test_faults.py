from benchmarks import faults


def test_a_short_fault_campaign(tmp_path):
    *kinds, wrong = faults.rows(tmp_path, kills=9, ray_kills=0, removal_kills=2, rounds=1, seed=1)
    assert wrong.value == 0, wrong.detail
    assert sum(row.value for row in kinds if "killed" in row.name) == 11
    assert len(kinds) == 13
