"""Lines that use records, dates and durations. The last expression of each is its result."""

import numpy as np

POINT = np.dtype([("k", "i4"), ("x", "f8"), ("y", "f4")])
BODY = np.dtype([("name", "U3"), ("pos", "f8", (3,)), ("at", "M8[s]"), ("in", [("m", "f8"), ("ok", "?")])], align=True)
NAT = -(2**63)


def arguments(seed, n):
    """By name. Every second seed has NaT among its times."""
    rng = np.random.default_rng(seed)

    def ticks(low, high):
        return np.where((rng.random(n) < 0.25) & (seed % 2 == 1), NAT, rng.integers(low, high, n))

    def points(*shape):
        made = np.zeros(shape, POINT)
        made["k"], made["x"], made["y"] = (
            rng.integers(0, 3, shape),
            rng.integers(-2, 2, shape),
            rng.integers(2, size=shape),
        )
        return made

    b = np.zeros(n, BODY)
    b["name"], b["pos"] = rng.choice(["a", "bob", "é", ""], n), rng.normal(size=(n, 3))
    b["at"], b["in"]["m"], b["in"]["ok"] = ticks(0, 3), rng.random(n), rng.random(n) < 0.5
    return {
        **{"a": points(n), "g": points(n, 2), "r": points(n).view(np.recarray), "p": points(2)[1], "b": b},
        **{"d": ticks(-40000, 40000).view("M8[D]"), "s": ticks(-(10**9), 10**9).view("M8[s]")},
        **{"t": ticks(-50, 50).view("m8[h]"), "u": ticks(-3, 3).view("m8[D]"), "w": ticks(0, 3).view("M8[M]")},
        **{"day": ticks(0, 20000).view("M8[D]")[0], "gap": ticks(-9, 9).view("m8[m]")[0]},
        **{"x": rng.normal(size=n), "k": rng.integers(-3, 4, n), "i": np.int64(rng.integers(n))},
    }


def _rows(text):
    return [row.strip() for line in text.strip().splitlines() for row in line.split(" | ") if row]


# These make no host call.
COMPILED = _rows("""
    a | a["x"] | a[["y", "k"]] | a[i] | a[i]["x"] | a["x"][i] | a[-1][1] | a[1:] | a[::-1] | a[k] | a[x > 0] | a[...]
    a[None] | a[np.array(i)] | a[[0, 1]]["k"] | a[1:][["x"]] | g[i] | g[i, 1] | g[:, 0] | g[..., 1]["x"] | g.T
    g[g["k"] > 0] | a["z"] | a[["x", "z"]] | a[i]["z"] | a[99] | a[0, 0] | a[0][7] | b[0, 0] | a.x | a[0].x | r.z
    a + 1
    len(a), a.shape, a.ndim, a.size, a.dtype.names, a.itemsize, a.nbytes
    len(a[0]), np.shape(g), np.size(g, 1), np.ndim(b)
    isinstance(a, np.ndarray), isinstance(a[0], np.void), type(r) is np.recarray, hasattr(r, "x"), hasattr(a, "x")
    a["x"] += x | a["k"] = x * 3 | a["y"][i] = 7 | a[i]["x"] *= 2 | q = a[i]; q["x"] += 1; q["k"] = 4; q
    a[i][2] = x[0] | a[i] = (k[0], x[0], 2) | a[i] = a[0] | a[0], a[1] = a[1], a[0] | a[1:] = a[:-1] | a[:] = a[::-1]
    a[k] = (1, 2, 3) | a[x > 0] = a[0] | a[:] = 0 | a[:] = x | a[i] = x[0] | a[:2] = [(1, x[0], 2), (k[1], 4, 5)]
    a.fill((1, 2, x[0])) | a[["x", "y"]] = a[["y", "x"]] | a[["x", "y"]][i] = (1, x[0]) | a[i][["k", "y"]] = (k[0], 2)
    a[i] = (1, 2) | a[x > 0]["x"] = 1 | a["x"][x > 0] = 1 | g[0] = g[1] | g[:, 1] = a | g["x"][:, 0] += x
    g[i][1]["k"] -= 1 | p | p["x"] += 1 | p["x"] * p["k"] | a[0] = p | u, v, w = p; u + v * w | tuple(a[i])
    a[i].item() | list(a[i]) | q = a[i].copy(); a["x"] = 9; q | c = a.copy(); c["x"] = 1; c
    c = np.copy(r); c["k"] += 1; c | copy.deepcopy(b) | c = a.copy(); c, c["x"], c[1:], c[0]
    c = a.copy(); v = c["x"].ravel(); v[0] = 50; c | v = a["x"].ravel(); v[0] = 50
    c = a.copy(); c["x"].strides, c["x"].flags.c_contiguous | v = a.reshape(-1, 1); v["x"] = 3; v
    v = g.ravel(); v["k"] = 1 | g.flatten() | g.reshape(2, -1) | g.T.reshape(-1) | b.reshape(1, -1) | np.asarray(a) is a
    np.array(a) | np.asarray(r) | r.x + r.y | r[i].x | r.x = x | r[i].y = 3 | r.k += 1 | r[1:] | r[i] | r[r.x < 0].y
    a.view(np.recarray).x | r.copy() | r[["x", "k"]] | r.view(np.ndarray) | np.rec.fromarrays([x, k, d], names="x,k,d")
    np.rec.fromarrays([k, x, x], POINT) | b.view(np.recarray)[i]["in"].m | b.view(np.recarray)["in"]
    z = np.recarray(2, POINT); z[:] = a[:2]; z | np.zeros(3, POINT) | np.ones((2, len(a)), BODY)
    np.zeros(i, [("u", float), ("v", "i2", 2)]) | np.zeros((), POINT) | z = np.empty(2, "i8,f4"); z[:] = (k[0], x[1]); z
    np.zeros_like(b) | np.ones_like(r) | np.zeros_like(x, POINT) | np.full(2, a[0]) | np.full(2, 3, POINT)
    np.array([(1, 2, 3)], POINT) | np.array([(k[0], x[0], 1), (2, 3, x[1])], POINT) | np.array((1, x[0], 2), POINT)
    np.array([a[0], a[i]]) | np.array([(j, v, 0) for j, v in enumerate(x) if v > 0], POINT)
    a.astype([("u", "f8"), ("v", "i8"), ("w", "f8")]) | x.astype(POINT) | np.array([q for q in a if q["k"]], a.dtype)
    np.sort(a, order="x") | np.sort(a) | np.argsort(a, order=["y", "k"]) | a.argsort(order="k", kind="stable")
    a.sort(order="y") | np.sort(r, order="x") | np.sort(b[["name", "at"]], order="at") | np.argsort(b[["name", "at"]])
    np.sort(a, order="z") | a[np.argsort(a["x"], stable=True)] | np.concatenate([a, a[:2]]) | np.concatenate((b, b[k]))
    np.concatenate([g, g], axis=-1) | np.stack([b, b], -1) | np.append(a, a[0]) | np.vstack([a, a])
    np.concatenate([r, a]) | np.where(x > 0, a, a[::-1]) | np.where(x > 0, b, b[0]) | np.roll(b, 1) | np.delete(a, i)
    np.repeat(b, 2) | np.flip(a) | np.take(b, i) | a.take(k) | np.tile(a, 2) | np.array_split(a, 2)
    sum(q["x"] * q["k"] for q in a) | [q["x"] for q in reversed(a)]
    [j * q["k"] + v for (j, q), v in zip(enumerate(a), x)] | max(a, key=lambda q: q["x"]) | b | b["pos"] | b[i]["pos"]
    b["pos"][:, 0] += x | b[i]["pos"] *= 2 | b["in"]["m"] | b[i]["in"]["ok"] = False | b[..., 1:] | b["in"] | b[i]["in"]
    b["at"] += gap | b[i]["at"] = day | b["at"][1:] - b[0]["at"] | b[b["name"] == "bob"] | b["name"]
    b[i] = ("xy", x[:3], day, (x[0], True)) | b[0] = b[i] | b["name"][i] = "long" | b[i]["name"] | b["name"] != "é"
    b[x > 0] = b[0] | b[...] = b[::-1] | b["in"] = (2, 0) | b[i]["pos"] = 1 | b["name"] = b["name"][::-1] | b[:] = b[i]

    a[a["k"]] = (2, 7, 8) | b[b["in"]["ok"]] = ("q", 0, day, (1, False)) | a[[a["k"][:2]]] = 1
    a[1:].ravel() | a[:] = x[0] * np.nan | day[0] | day[()] | np.asarray(d, "M8[D]") is d
    v = np.void((1, 2, 3), POINT); v["x"] += x[0]; v | z = b[i]["name"]; b["name"] = "q"; z | b[0]["name"] + "x"
    a[0] = (k[0] * 2**40, 1, 2) | a["x"] = x[:2] | [later - first for first, later in itertools.pairwise(d[:3])]

    d | day | gap | d[i] | d[1:] | d[k] | d[x > 0] | d.reshape(1, -1).T | d.copy() | list(d[:2])
    len(d), d.dtype, day.dtype | d + t | t + d | d - s | d - day | day - d[i] | d + 1 | k + d | d - k | t + u | t - gap
    day + gap | w + u | w + k | d + d | d * 2 | t - d | d + x | d < t | -d | np.isnat(x) | t + np.timedelta64(1, "Y")
    w - np.timedelta64(1, "Y") | d - np.datetime64("2020-01-01") | np.datetime64("2020-01") + k
    np.timedelta64(1, "D") * k | np.timedelta64(90, "m") * x | t * k | k * t | t * 1.5 | x * t | t / k | t // k | t / x
    t // 2.5 | t / u | t // u | t % u | -t | +t | abs(t) | abs(gap) | t / np.timedelta64(1, "D") | (d - day) / gap
    gap * i | gap / 2 | t * np.inf | t / 0 | t * (k > 0) | t * np.float32(2) | d < s | d <= day | d == d[::-1] | d != d
    t > u | t >= 0 | gap == t | day > np.datetime64("1990") | w < d | day in d | d + np.timedelta64("NaT")
    d == np.datetime64("NaT") | np.isnat(d) | np.isnat(gap) | np.isfinite(t) | np.isnan(t) | np.maximum(d, s)
    np.minimum(t, u) | np.fmax(d, day) | np.fmin(t, u) | np.clip(d, day, day + 999) | bool(gap) | not t[0] | d += 1
    d += u | s -= t | t *= 2 | t /= 2 | d += t | d[1:] += u[1:] | day += 1; day | np.add(t, u, out=t) | k += t
    d[i] = day | d[0] = s[0] | s[:] = d | d[x > 0] = np.datetime64("NaT") | d[i] = "2001-02-03" | t[k] = 5 | t[i] = k[0]
    d[0], d[1] = d[1], d[0] | d.fill(day) | t[:] = k | v = d.view("i8"); v += 1 | k.view("m8[s]") | d.view("m8[D]")
    day.view("i8") | d.astype("M8[M]") | d.astype("M8[Y]") | d.astype("M8[W]") | s.astype("M8[D]") | s.astype("M8[3M]")
    s.astype("M8[7m]") | w.astype("M8[D]") | w.astype("M8[W]") | w.astype("M8[Y]") | w.astype("M8[ms]")
    day.astype("M8[M]") | d.astype("M8") | t.astype("m8[D]") | t.astype("m8[s]") | d.astype(int) | t.astype(float)
    t.astype("i4") | k.astype("M8[D]") | t.astype(bool) | (x * 9).astype("m8[s]") | gap.astype(int) | day.astype("i8")
    i.astype("m8[D]") | np.asarray(s, "M8[h]") | np.array(day) | np.timedelta64(i, "D") | np.timedelta64(int(i), "h")
    np.datetime64(day, "M") | np.datetime64(s[i], "D") | np.timedelta64(gap, "s")
    d.astype("M8[M]").astype(int) % 12 + 1 | (d.astype(int) + 3) % 7 | (d - d.astype("M8[Y]")).astype(int) | np.diff(d)
    np.diff(t, 2) | d.min() | d.max() | np.max(t, keepdims=True) | d.argmin() | np.argmax(d) | np.ptp(d) | d[:0].max()
    t.sum() | t.mean() | np.cumsum(t) | np.stack([t, t]).sum(0) | np.stack([d, d + 1]).min(axis=1) | t[x > 9].sum()
    sum(t) | np.sort(d) | np.argsort(w) | np.argsort(u, kind="stable") | d.sort() | np.unique(w)
    np.unique(u, return_counts=True) | np.searchsorted(np.sort(d), day) | np.sort(d).searchsorted(s, side="right")
    np.where(x > 0, d, s) | np.where(d > day, t, 0) | np.where(np.isnat(d), np.datetime64("2000-01-01"), d)
    np.concatenate([d, s]) | np.append(d, day) | np.array([day, s[0]]) | max(day, d[0]) | min(d)
    sorted([d[0], day, d[1]]) if not np.isnat(d).any() and day == day else 0 | day if x[0] > 0 else gap
    np.arange(day, day + 5) | np.arange(day, day + 30, 7) | np.arange(day, day - 1, -np.timedelta64(5, "h"))
    np.arange(day, i) | np.arange("2020-01", "2020-03", dtype="M8[D]") | np.arange(gap, gap * 3)
    np.arange(day, day, 0) | np.array([v for v in d if v > day]) | np.zeros(2, "m8[s]") | np.full(len(x), day)
    np.full(2, "NaT", "M8[s]") | np.full_like(d, s[0]) | np.zeros_like(d) | np.ones_like(t)
    np.array(["2020-01-01", "2021-02-03T04"], "M8") + t[:2] | np.array(["2020-01-01"], dtype="datetime64[D]")[0] - day
""")

# NumPy runs a part of these.
ON_HOST = _rows("""
    a == a[::-1] | a[0] == a[i] | np.unique(a) | np.sort(b, order="at") | np.sort(g, order="x") | a.tolist()
    str(a[i]), f"{day} {d}", repr(gap) | print(a, b[0], day) | b[i]["name"] == "bob" | b["name"][0] = b[i]["name"]
    bool(p) | np.median(t) | np.isin(d, d[:2]) | np.maximum.accumulate(d) | np.datetime_as_string(d) | day.item()
    d.tolist() | d == None | np.is_busday(d) | np.busday_offset(d, 1, roll="forward") - d | t.astype("m8[M]")
    divmod(t, u) | np.sign(t) | d == t | d.astype(str) | d + datetime.timedelta(days=1) if day == day else 0
    d[0] = datetime.date(2020, 1, 2) | np.nanmax(d) | d[0] = "today"; d[0] = day | (np.datetime64("today") - day).dtype
    np.array(["now"], "M8[Y]") > day | bool(day) | t[i] = x[0] | np.insert(d, 1, day) | np.diff(d, prepend=day)
    np.array_equal(d, d) | np.lexsort((k, d)) | np.argsort(r, order="x") | np.random.default_rng(0).shuffle(b)
    np.random.default_rng(0).choice(d) | np.random.default_rng(0).permutation(a) | [1] * gap | k[0] = gap | k[:] = t
    np.timedelta64(w[0] - w[1], "D") | a[0] = a[:1] | d[0] = None | t.std() | a[:] = b | int(gap.astype("m8[ns]"))
    float(gap) | a["x"] = "3" | d.astype("m8[D]") | np.count_nonzero(t)
""")
