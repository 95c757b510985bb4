import torch

from rise_fast.graphs import CALLS_BEFORE_CAPTURE, MOST_GRAPHS, Graphed


def test_replays_follow_their_inputs_and_keep_earlier_outputs(gpu):
    launches = []
    graphed = Graphed(lambda values: launches.append(1) or (values + 1, values.sum()))
    sizes = [size for size in [*range(1, MOST_GRAPHS + 3), 1] for _ in range(6)]
    inputs = [torch.rand(size, device=gpu) for size in sizes]
    for values, (added, total) in zip(inputs, [*map(graphed, inputs)], strict=True):
        assert torch.equal(added, values + 1) and total == values.sum()
    assert len(launches) == len(inputs) / 6 * (CALLS_BEFORE_CAPTURE + 1)


def test_what_cannot_be_captured_for_lack_of_memory_still_runs(gpu):
    launches = []

    def doubled(values):
        launches.append(values + values)
        if len(launches) == CALLS_BEFORE_CAPTURE + 1:
            if gpu == "cuda":  # a real allocator is left to fail by itself
                return values.new_empty(1 << 40)
            raise torch.OutOfMemoryError
        return launches[-1]

    graphed, inputs = Graphed(doubled), torch.rand(10, 3, device=gpu)
    assert all(torch.equal(graphed(values), 2 * values) for values in inputs)
    assert len(launches) == len(inputs) + 1


def test_a_capture_gets_the_cached_memory_only_if_it_may_need_it(pretended_gpus):
    for cached, left in ((50, 50), (150, 0)):
        pretended_gpus.free, pretended_gpus.cached = 100, cached
        graphed = Graphed(torch.neg)
        for _ in range(CALLS_BEFORE_CAPTURE):
            graphed(torch.ones(1, device="cuda"))
        assert pretended_gpus.cached == left
