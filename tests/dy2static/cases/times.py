"""Dates and durations: through control flow, as outside state, and with gradients around them."""

import datetime

import numpy as np

from tests.dy2static.registry import case, rand, scenario

DAY = np.timedelta64(1, "D")
EPOCH = np.datetime64("2020-01-01")


def stamps(n, seed=0, missing=False):
    made = EPOCH + np.cumsum(np.random.default_rng(seed).integers(1, 4000, n)).astype("m8[m]")
    if missing:
        made[1::3] = "NaT"
    return made


LOGS = (stamps(5),), (stamps(5, 1),), (stamps(30, 2),), (stamps(33, 3, missing=True),)
DAYS = [(np.datetime64(text),) for text in ("2020-01-31", "1969-12-30", "2100-02-27", "2024-02-29T13")]


@case(*LOGS)
def sessions(times):
    starts, last, longest = [], None, np.timedelta64(0, "s")
    for t in times:
        if np.isnat(t):
            continue
        if last is None or t - last > np.timedelta64(1, "D"):
            starts.append(t)
        else:
            longest = max(longest, t - last)
        last = t
    return starts, np.array(starts), last, longest


@case(*DAYS)
def next_friday_the_thirteenth(day):
    day = day.astype("M8[D]")
    while not ((day.astype(int) + 3) % 7 == 4 and day - day.astype("M8[M]") == 12 * DAY):
        day += 1
    return day


@case(*DAYS)
def unit_changes_in_a_loop(day):
    t = day
    while t < day + 2 * DAY:
        t = t + np.timedelta64(500, "m")
    return t


@case(*LOGS)
def unit_depends_on_the_path(times):
    step = np.timedelta64(1, "h") if times[0].astype(int) % 2 else np.timedelta64(1, "D")
    return times + step, step


@case(*LOGS)
def gaps_are_filled_in_place(times):
    for i in range(1, len(times)):
        if np.isnat(times[i]) or times[i] - times[i - 1] > DAY:
            times[i] = times[i - 1] + DAY


@case(*((rand(len(times)), times) for (times,) in LOGS[:3]), grad=True)
def decay_over_time(x, times):
    level, out = 0.0, np.zeros_like(x)
    for i in range(1, len(x)):
        if (gap := times[i] - times[i - 1]) < 2 * DAY:
            level = level * np.exp(-(gap / DAY)) + x[i] ** 2
        out[i] = level
    months = (times.astype("M8[M]") - np.datetime64("2020-01")).astype(int)
    return out, np.bincount(months, x)


@case(*LOGS)
def times_as_fields(times):
    log = np.zeros(len(times), [("at", "M8[s]"), ("took", "m8[ms]"), ("n", int)])
    log["at"], log["n"] = times[::-1], np.arange(len(times))
    log.sort(order="at")
    for row, later in zip(log, log[1:]):
        if later["at"] > row["at"]:
            row["took"] = later["at"] - row["at"]
    return log[log["took"] > np.timedelta64(9, "h")]


@case(*LOGS)
def counts_by_day(times):
    days, counts = np.unique(times[~np.isnat(times)].astype("M8[D]"), return_counts=True)
    calendar = np.arange(days[0], days[-1] + 1)
    filled = np.zeros(len(calendar), int)
    filled[np.searchsorted(calendar, days)] = counts
    print("busiest:", calendar[filled.argmax()])
    return calendar, filled


@scenario()
def clock_in_a_closure(jit):
    now, log = EPOCH, []

    @jit
    def tick(x):
        nonlocal now
        now = now + (DAY if x.sum() > 0 else 7 * DAY)
        log.append(now)

    for seed in range(4):
        tick(rand(3, seed=seed))
    return now, log


@scenario()
def dates_as_known_keys(jit):
    rates = {np.datetime64("2020-01-01"): 1.5, np.datetime64("2020-01-02"): 2.5}
    lookup = jit(lambda x, day: x * rates[day] + len({day, EPOCH}) + day.item().day)
    return [lookup(rand(2), EPOCH + k) for k in (0, 1, 0)]


@scenario()
def pythons_dates_beside_numpys(jit):
    @jit
    def shifted(x, day):
        later = np.datetime64(datetime.date(2020, 5, 17)) + np.timedelta64(datetime.timedelta(hours=3))
        return x * float((later - day) / DAY), str(day), np.datetime64("today") > day

    return [shifted(rand(2), EPOCH + k) for k in range(3)]


@scenario()
def the_present_is_read_on_every_call(jit):
    @jit
    def present(stamp):
        stamp[0] = "now"
        return np.array(["now"], "M8[s]")[0], np.datetime64("NOW")

    present(stamp := np.zeros(1, "M8[s]"))
    program = getattr(present, "get_concrete_program", None)
    return program is None or str(program(stamp).main_program).count(" host(") == 3
