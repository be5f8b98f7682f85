from support.ranks import assert_one_compiles_for_all


def test_of_32_processes_on_s3_one_compiles(start_rank, s3_cache, out, right_hash):
    assert_one_compiles_for_all(start_rank, s3_cache, 32, out, right_hash)
