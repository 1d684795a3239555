"""Exceptions that only the run raises."""

import contextlib
import dataclasses
import logging
import math

import numpy as np
import scipy.linalg

from tests.dy2static.registry import case, rand, scenario

UP, DOWN = np.array([1.0, 2.0, 3.0]), np.array([-1.0, 2.0, -3.0])
DEFINITE, INDEFINITE = np.array([[2.0, 0.3], [0.3, 1.0]]), np.array([[1.0, 1.2], [1.2, 1.0]])


@case((DEFINITE,), (INDEFINITE,), grad=True)
def cholesky_is_retried_with_jitter(a):
    a, jitter = (a + a.T) / 2, 1e-3
    while True:
        try:
            lower = np.linalg.cholesky(a + jitter * np.eye(2))
            break
        except np.linalg.LinAlgError:
            jitter *= 10
    return lower * jitter


@case((DEFINITE,), (np.ones((2, 2)),), (np.full((2, 2), np.nan),))
def each_factorization_can_fail(a):
    found = []
    for factorize in (np.linalg.inv, np.linalg.cholesky, np.linalg.svdvals, np.linalg.pinv, scipy.linalg.cholesky):
        try:
            found.append(np.abs(factorize(a)).sum())
        except np.linalg.LinAlgError as error:
            found.append(str(error))
        except ValueError:
            found.append(None)
    return found


@case((rand(5), np.int64(2)), (rand(7), np.int64(3)), grad=True)
def index_error_ends_a_scan(x, step):
    total, i = 0.0, 0
    try:
        while True:
            total = total * 0.5 + x[i] ** 2
            i += step
    except IndexError:
        return total * i


def _checked_root(value):
    if value < 0:
        raise ValueError(f"{value} is negative")
    return np.sqrt(value)


@case((rand(20),), (rand(20, seed=1),), grad=True)
def raise_skips_to_the_next_item(x):
    total = 0.0
    for value in x:
        try:
            total += 0.1 * value
            total += _checked_root(value)
        except ValueError:
            continue
        total *= 1.01
    return total


@case((UP,), (DOWN,), (np.array([1.0, 0.0, 1.0]),), (np.array([1.0, 9.0, 1.0]),))
def every_clause_runs_in_order(x):
    try:
        print("begin")
        x[0] *= 2
        root = math.sqrt(x[0])
        x[2] += 1 / float(x[1])
        print(x[int(x[1])])
    except ZeroDivisionError:
        print("zero")
        root = -1
    except (ValueError, KeyError) as error:
        print(type(error).__name__, error)
        return None
    else:
        print("else")
    finally:
        print("finally", x)
    return root


@dataclasses.dataclass
class Stalled(Exception):
    steps: int
    best: np.ndarray


class Diverged(RuntimeError):
    def __init__(self, x, reason="large"):
        super().__init__(f"too {reason}", 7)
        self.x = x


def _iterate(x):
    for step in range(30):
        x = x * x * 0.7
        if x.max() > 50:
            raise Diverged(x)
        if x.max() < 1e-3:
            raise Stalled(step, x)
    return x


@case((UP,), (UP / 5,), grad=True)
def exceptions_carry_values(x):
    try:
        return _iterate(x)
    except Stalled as stalled:
        return stalled.best * stalled.steps
    except RuntimeError as error:
        return np.log(error.x) * error.args[1]


@case((UP,), (DOWN,), (-UP,))
def handlers_nest_and_raise_again(x):
    try:
        try:
            try:
                return _checked_root(x[0])
            finally:
                x[2] = 5
        except ValueError as error:
            if x[1] > 0:
                raise KeyError("second") from error
            raise
    except KeyError as error:
        return repr(error), str(error.__cause__), type(error.__context__)


@case((UP,), (DOWN,), (-UP,), grad=True)
def finally_discards_an_exception(x):
    for k in range(3):
        try:
            x = x + _checked_root(x[k])
        finally:
            if x[1] > 0:
                continue
            return x * 2
    return x


@case((rand(12, 6), np.int64(7)), (rand(12, 6), np.int64(2)), grad=True)
def exception_leaves_nested_loops_with_writes_in_place(x, width):
    table, seen = np.zeros((12, 8)), []
    try:
        for i in range(12):
            for j in range(width):
                table[i, j] = x[i, j] * (1 + table[i - 1, j])
                seen.append(table[i, j])
    except IndexError:
        table[-1] = len(seen)
    return table * sum(seen)


@case((rand(4, 3), np.array([0, 9, 2, -7, 0])))
def view_made_inside_try_is_written_after_it(table, rows):
    for k in rows:
        try:
            row = table[k]
        except IndexError:
            continue
        row += 1


@case((UP,), (DOWN,))
def objects_made_inside_try_are_as_they_were_when_it_raised(x):
    try:
        record = {"values": [x[0]], "buffer": np.zeros(2)}
        _checked_root(x[0])
        record["values"].append(1.0)
        record["buffer"][0] = 4
    except ValueError:
        pass
    return record


class Tolerant:
    def __init__(self):
        self.seen = None

    def __enter__(self):
        return self

    def __exit__(self, kind, error, traceback):
        self.seen = kind
        return kind is IndexError


@case((UP, np.int64(1)), (UP, np.int64(5)), (DOWN, np.int64(0)))
def manager_sees_and_swallows(x, i):
    with Tolerant() as manager:
        x[2] = _checked_root(x[i])
    return manager.seen


@case((UP, np.int64(1)), (UP, np.int64(5)), grad=True)
def suppress_skips_the_rest(x, i):
    y = x * 2
    with contextlib.suppress(IndexError):
        y = y * x[i]
    return y


@contextlib.contextmanager
def _rolled_back(x):
    saved = x.copy()
    try:
        yield saved
    except ValueError:
        x[:] = saved
    finally:
        print("left")


@case((UP, np.int64(1)), (DOWN, np.int64(1)), (UP, np.int64(4)))
def generator_manager_handles_an_exception(x, i):
    result = 0
    with _rolled_back(x) as saved:
        x[1] = saved[i] * 3
        result = _checked_root(x[0])
        if result > 0.5:
            return "early"
    return result


class Halvings:
    def __init__(self, value):
        self.value = value

    def __iter__(self):
        return self

    def __next__(self):
        if self.value < 0.1:
            raise StopIteration
        self.value = self.value / 2
        return self.value


class Rows:
    def __init__(self, x, count):
        self.x, self.count = x, count

    def __getitem__(self, k):
        return self.x[: self.count][k]


@case((UP, np.int64(2)), (UP * 9, np.int64(0)), grad=True)
def iteration_is_ended_by_the_run(x, count):
    return sum(Halvings(x[0])) + next(Halvings(x[1] - 5), 2.0) + sum(Rows(x, count))


@case((UP,), (DOWN,))
def key_and_conversion_errors_are_caught(x):
    errors = []
    for value in x:
        try:
            x[0] += {1: 0.5, 2: 1.5}[int(value)] + int(np.log(value))
        except KeyError as error:
            errors.append(error.args[0])
    return errors


@case((UP,), (DOWN,))
def base_exceptions_are_caught_by_name_only(x):
    try:
        try:
            if x[0] < 0:
                raise SystemExit(3)
        except Exception:
            return "wrong"
    except SystemExit as stop:
        return stop.code


@case((np.int64(3),), (np.int64(2**60),), (np.int64(2**47),))
def memory_error_is_caught(count):
    try:
        return np.ones(count).sum()
    except (MemoryError, ValueError):
        return -1.0


@case((UP,))
def handler_that_cannot_compile_does_not_refuse_the_rest(x):
    try:
        return _checked_root(x[0])
    except ValueError:
        return eval("1")


@scenario()
def state_is_written_before_a_library_call_raises(jit):
    class State:
        calls = cleaned = 0

    @jit
    def factorize(state, a):
        state.calls += 1
        try:
            return np.linalg.solve(a, a[0]) + scipy.linalg.cholesky(a)
        finally:
            state.cleaned += 1

    state, seen = State(), []
    for a in (DEFINITE, np.ones((2, 2)), INDEFINITE):
        try:
            seen.append(factorize(state, a))
        except np.linalg.LinAlgError as error:
            seen.append(str(error))
    return seen, vars(state)


@scenario()
def exceptions_keep_their_fields(jit):
    def raised(make):
        def fail(x):
            try:
                _checked_root(x[0])
            except ValueError:
                raise make(x)

        try:
            jit(fail)(DOWN)
        except BaseException as error:
            names = "code errno filename value name encoding start x".split()
            fields = [getattr(error, name, None) for name in names]
            return type(error), str(error), fields, list(vars(error)), repr(error.__context__)

    makers = [
        lambda x: SystemExit(3),
        lambda x: FileNotFoundError(2, "missing", "mesh.txt"),
        lambda x: OSError(int(x[1]), "missing"),
        lambda x: StopIteration(x[0]),
        lambda x: ImportError("no", name="thing"),
        lambda x: UnicodeDecodeError("utf-8", b"a", 0, 1, "bad"),
        lambda x: Diverged(x),
    ]
    return list(map(raised, makers))


@scenario()
def logging_sees_the_exception_being_handled(jit):
    class Keep(logging.Handler):
        def emit(self, record):
            records.append((record.getMessage(), record.funcName, record.lineno, repr(record.exc_info[1])))

    records, logger = [], logging.Logger("handled")
    logger.addHandler(Keep())

    def root(x):
        try:
            return _checked_root(x[0])
        except ValueError:
            logger.exception("failed at %s", x[0])

    return jit(root)(DOWN), records


@case((UP,))
def generator_manager_defined_inside_is_used_while_nothing_raises(x):
    @contextlib.contextmanager
    def noted():
        yield print("entered")
        print("left")

    with noted():
        return x[int(x[0])]


@case((np.array(1),), (np.int32(1),))
def array_is_no_key(key):
    found = []
    for look in (lambda: key in {1, 2}, lambda: {1: 5}[key], lambda: {(1, 0): 5}.get((key, 0))):
        try:
            found.append(look())
        except TypeError:
            found.append("unhashable")
    return found


class Transaction:
    def __enter__(self):
        return self

    def __exit__(self, kind, error, traceback):
        print("commit" if traceback is None else "roll back")


@case((UP,), (DOWN,))
def manager_is_given_a_traceback(x):
    with Transaction():
        return math.log(x[0])


@case((UP,), (DOWN,))
def work_before_an_exception_stays(x):
    total, logs = 0.0, {"a": 0.0, "b": 0.0}
    with contextlib.suppress(ValueError):
        for a, b in zip(x, x[x > 0], strict=True):
            total += a * b
    with contextlib.suppress(ValueError):
        logs.update((key, math.log(value)) for key, value in zip("ab", x[1:]))
    return total, logs


@case((UP,), (DOWN,), (np.array([1.0, np.nan, 0]),))
def formatting_fails_where_it_is_written(x):
    best = x[0] if x[0] > 0 else None
    try:
        text = f"{best:.2f}"
    except TypeError:
        text = "none"
    unused = "%s: %d" % (text, x[1])
    x += 1
    return text


@scenario()
def failure_inside_a_handler_has_a_context(jit):
    def fall_back(x):
        try:
            return x[int(x[0])]
        except IndexError:
            return math.log(x[1])

    try:
        jit(fall_back)(np.array([4.0, -1]))
    except ValueError as error:
        return type(error.__context__)


@case((np.zeros((0, 1)), np.int64(3)))
def deleting_from_an_empty_array_raises(x, k):
    try:
        return np.delete(x, k)
    except KeyError:
        return None
