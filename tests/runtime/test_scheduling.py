"""The dispatcher and the windows, on a simulated clock."""

import random
from collections import Counter, defaultdict, deque

import anyio
import pytest

from sequent_bench.box.clock import simulate
from sequent_runtime.errors import InfrastructureError
from sequent_runtime.scheduling.dispatcher import Dispatcher
from sequent_runtime.scheduling.lanes import Lane, LaneDown
from sequent_runtime.scheduling.windows import KvWindow, Load, ReplyWindow
from sequent_runtime.tasks import background


class Jobs:
    """Groups of four jobs of three turns each."""

    def __init__(self, groups):
        self.groups, self.random = deque(range(groups)), random.Random(0)
        self.events, self.losses, self.fullest = [], [], Counter()

    def has_jobs(self):
        return bool(self.groups)

    def take(self):
        group = self.groups.popleft()
        return [(group, sample) for sample in range(4)]

    def may_start(self, in_flight):
        self.fullest["all"] = max(self.fullest["all"], in_flight + 1)
        return True

    async def play(self, job, seat):
        self.events.append(("start", job, seat.lane.name))
        for _ in range(3):
            if not seat.lane.up:
                self.events.append(("displaced", job, seat.lane.name))
                await seat.move(LaneDown())
                self.events.append(("moved", job, seat.lane.name))
            self.fullest[seat.lane.name] = max(self.fullest[seat.lane.name], seat.lane.episodes)
            await anyio.sleep(self.random.uniform(1, 10))
        self.events.append(("end", job, seat.lane.name))

    def report_loss(self, job, error):
        self.losses.append(job)

    def ended(self):
        return [(job, lane) for event, job, lane in self.events if event == "end"]


def dispatch(jobs, lanes, concurrency=None, outages=()):
    async def switch(lane, down, up):
        await anyio.sleep(down)
        lane.up = False
        await anyio.sleep(up - down)
        lane.up = True

    async def main():
        async with background() as tasks:
            for outage in outages:
                tasks.start_soon(switch, *outage)
            await Dispatcher(jobs, lanes, concurrency, outage_seconds=100).run()

    simulate(main)
    assert [lane.episodes for lane in lanes] == [0] * len(lanes)
    return jobs


def test_lanes_fill_to_their_own_limits_and_a_group_shares_one():
    jobs = dispatch(Jobs(100), [Lane("small", 5), Lane("large", 15)])
    assert (jobs.fullest["small"], jobs.fullest["large"]) == (5, 15)
    homes = defaultdict(set)
    for (group, _), lane in jobs.ended():
        homes[group].add(lane)
    assert [len(lanes) for lanes in homes.values()] == [1] * 100
    assert Counter(lane for _, lane in jobs.ended())["small"] == pytest.approx(100, abs=15)


@pytest.mark.parametrize("concurrency", [1, 3, 40])
def test_a_given_concurrency_is_used_as_given(concurrency):
    jobs = dispatch(Jobs(30), [Lane("a", 2), Lane("b", 2)], concurrency)
    assert [event for event, *_ in jobs.events].index("end") == concurrency == jobs.fullest["all"]
    assert len(jobs.ended()) == 120


def test_jobs_of_a_dead_lane_move_before_new_ones_start_and_overfill_nothing():
    lanes = [Lane("a", 6), Lane("b", 6)]
    jobs = dispatch(Jobs(20), lanes, outages=[(lanes[0], 25, 10**6)])
    assert sorted(job for job, _ in jobs.ended()) == [(group, n) for group in range(20) for n in range(4)]
    assert jobs.fullest["b"] == 6
    waiting = 0
    for event, *_ in jobs.events:
        waiting += (event == "displaced") - (event == "moved")
        assert event != "start" or not waiting
    assert any(event == "moved" for event, *_ in jobs.events)


def test_an_outage_is_a_pause_until_it_lasts_too_long():
    lane = Lane("only", 4)
    jobs = dispatch(Jobs(5), [lane], outages=[(lane, 20, 110)])
    assert (len(jobs.ended()), jobs.losses) == (20, [])
    with pytest.raises(InfrastructureError, match="no server has answered for 100 s"):
        dispatch(Jobs(5), [lane], outages=[(lane, 20, 130)])


def test_a_run_stops_when_every_job_is_lost():
    class Doomed(Jobs):
        async def play(self, job, seat):
            raise InfrastructureError("broken")

    with pytest.raises(InfrastructureError, match=r"in a row were lost\. The last: broken"):
        dispatch(jobs := Doomed(1000), [Lane("only", 4)])
    assert len(jobs.losses) < 100


def load(running, tokens, waiting=0):
    return Load(running, waiting, tokens, 400_000, tokens / 400_000)


def test_the_kv_window_leaves_room_for_young_episodes_to_grow():
    window = KvWindow(context=32768)
    for ended in range(0, 1000, 10):
        window.observe(load(40, 320_000), 40, ended)
    grown = window.limit
    assert 40 < grown < 50
    window.observe(load(40, 40_000), 40, 990)
    assert window.limit == grown


def test_the_kv_window_opens_for_short_episodes_and_closes_on_a_queue():
    window = KvWindow(context=32768)
    for ended in range(0, 10_000, 100):
        episodes = int(window.limit)
        window.observe(load(episodes, 500 * episodes), episodes, ended)
    assert window.limit == pytest.approx(700, rel=0.05)
    window.observe(load(48, 50_000, waiting=52), 100, 10_000)
    assert 48 < window.limit < 55


def rounds(window, count, answer):
    limits = []
    for _ in range(count):
        episodes = int(window.limit)
        answer(episodes)
        limits.append(episodes)
    return limits


@pytest.mark.parametrize("allowed", [5, 40, 500])
def test_the_reply_window_finds_a_hosts_limit_on_requests(allowed):
    window = ReplyWindow(64)

    def answer(episodes):
        for _ in range(episodes - allowed):
            window.refused(allowed)
        for _ in range(episodes):
            window.replied(1, 100, episodes)

    assert all(0.75 * allowed <= limit <= 1.2 * allowed for limit in rounds(window, 40, answer)[10:])


def test_the_reply_window_stops_growing_when_requests_only_queue():
    window = ReplyWindow(64)

    def answer(episodes):
        for _ in range(episodes):
            window.replied(max(1, episodes / 100), 100, episodes)

    assert all(100 <= limit <= 550 for limit in rounds(window, 30, answer)[1:])
