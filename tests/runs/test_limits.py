import asyncio
import uuid
from itertools import pairwise

import pytest
from hypothesis import given
from hypothesis import strategies as st

from evalsite.core.runner.pacing import TargetPacer
from evalsite.core.targets.spec import Limits
from runs.engine import leases, shares
from runs.engine.shares import Ask, fair_parts, negotiate, reserve_calls
from runs.models import Lease, Pace, Slice
from runs.services import create_run

wants = st.dictionaries(st.text("abcdef", min_size=1, max_size=2), st.integers(0, 40), max_size=8)


@given(st.integers(1, 100), wants, st.integers(0, 9))
def test_fair_parts_use_the_limit_and_favour_nobody(limit, wants, turn):
    parts = fair_parts(limit, wants, turn)

    assert sum(parts.values()) == min(limit, sum(wants.values()))
    for holder, part in parts.items():
        assert part == wants[holder] or max(parts.values()) - 1 <= part < wants[holder]


def test_a_single_lane_goes_round():
    holders = {"a": 8, "b": 8, "c": 1}

    turns = [fair_parts(1, holders, turn) for turn in range(3)]

    assert {max(parts, key=parts.get) for parts in turns} == {"a", "b", "c"}


@pytest.fixture
def two_leases(make_echo_suite):
    run = create_run(make_echo_suite(40), actor="tests")
    ids = [uuid.uuid4(), uuid.uuid4()]
    for lease_id in ids:
        leases.take_lease(lease_id, run.id, None)
    return run, *ids


def test_lanes_change_hands_only_once_they_are_idle(two_leases):
    _, old, new = two_leases

    def ask(lease_id, in_use):
        return negotiate(lease_id, Ask("target:t", 8, 8, in_use), now=0)[0]

    assert [ask(old, 0), ask(new, 0)] == [8, 0]
    assert [ask(old, 8), ask(new, 0)] == [4, 0]
    assert [ask(old, 6), ask(new, 0)] == [4, 2]
    assert [ask(old, 4), ask(new, 2)] == [4, 4]


def test_a_dead_holders_slices_go_to_another_and_it_can_claim_no_more(two_leases):
    run, dead, living = two_leases
    taken = leases.claim_slices(dead, run.id, Slice.Stage.PLAY, 2)
    assert leases.claim_slices(living, run.id, Slice.Stage.PLAY, 1)[0].first == 16

    Lease.objects.filter(id=dead).update(expires=0)
    leases.revoke_expired_leases()

    assert leases.claim_slices(dead, run.id, Slice.Stage.PLAY, 2) == []
    assert leases.claim_slices(living, run.id, Slice.Stage.PLAY, 2) == taken
    leases.pass_slices_on(dead, [each.id for each in taken], Slice.Stage.DONE)
    assert not run.slices.filter(stage=Slice.Stage.DONE).exists()


def test_bookings_under_a_rate_limit_never_overlap(db, monkeypatch):
    monkeypatch.setattr(shares, "clock", lambda: 1000.0)

    delays = [reserve_calls("target:t", count, 0.5) for count in (2, 1, 4)]

    assert delays == [0, 1.0, 1.5]


def test_a_rate_limit_spaces_the_calls_of_successive_runs(make_echo_suite, play, model_server):
    suite = make_echo_suite(4, target=model_server.target(limits={"requests_per_minute": 1200}))
    booked_until = []
    for _ in range(2):
        assert play(suite).trials_finished == 4
        booked_until.append(Pace.objects.get().next_call)

    assert all(later - earlier > 0.199 for earlier, later in pairwise(booked_until))


def test_lanes_are_halved_once_for_a_burst_of_429s_and_recover():
    async def scenario():
        pacer = TargetPacer(Limits())
        for _ in range(64):
            await pacer.before_attempt()
        for _ in range(10):
            pacer.after_attempt()
            pacer.throttled(1)
        narrowed = pacer.gate.size
        for _ in range(400):
            pacer.succeeded()
        return narrowed, pacer.gate.size

    narrowed, recovered = asyncio.run(scenario())

    assert narrowed == 32
    assert recovered > 64
