"""Talks to processes of rank.py, through their pipes."""


def hear(rank):
    return rank.stdout.readline().strip()


def tell(rank):
    print(file=rank.stdin, flush=True)


def finish(rank):
    lines = rank.stdout.read().splitlines()
    assert rank.wait() == 0
    return lines


def crowd(start_rank, cache, size, *options):
    ranks = [start_rank(cache, "--together", "--slow", *options) for _ in range(size)]
    assert [hear(rank) for rank in ranks] == ["ready"] * size
    for rank in ranks:
        tell(rank)
    return ranks


def _is_news(line):
    """Pass over the note that a crowd on few cores causes."""
    return not line.startswith("Still waiting for the cache")


def assert_one_compiles_for_all(start_rank, cache, size, out, right_hash):
    ranks = crowd(start_rank, cache, size)
    first_words = [next(filter(_is_news, map(str.strip, rank.stdout))) for rank in ranks]
    assert first_words.count("compiling") == 1
    builder = ranks[first_words.index("compiling")]
    assert sum(f"(process {builder.pid}), who is building" in w for w in first_words) == size - 1
    tell(builder)
    assert [[*filter(_is_news, finish(rank))] for rank in ranks] == [[right_hash]] * size
    assert len(list(out.iterdir())) == 1
