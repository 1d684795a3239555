"""Functions that the thread pool calls, once for each of a number of tasks."""

import contextlib
import re
from collections.abc import Hashable, Iterator

from to_static.executor.cpu.llvm.arrays import Splat, Strided
from to_static.executor.cpu.llvm.code import CONTEXT, Code, Int, scalar_type
from to_static.executor.cpu.llvm.routines import free_names, renumbered, with_plain_labels

# A guess will do, since a long task polls by itself.
_TASK_WORK, _TASKS_BETWEEN_POLLS = 1 << 15, 16
# In scalar instructions. A job this short is over before a sleeping thread has woken.
_SHORT_JOB = 2_000_000
# Room for any scalar, or for a list.
_WORDS = "[4 x i64]"
_INDEXED = re.compile(r"getelementptr (\w+), ptr (%[\w.]+)")


class Task:
    """`code` is the function's body, in which `%task` is the task's number. `work` is that of all, if known."""

    def __init__(self, caller: Code, work: int | None = None) -> None:
        self.caller, self.code, self.is_short = caller, Code(caller.module), work is not None and work < _SHORT_JOB
        self.code.is_task, self.code.may_poll = True, caller.may_poll
        self._captured = caller.name("%captured")
        self._sent: dict[Int, str] = {}

    def send(self, type: str, text: Int) -> Int:
        """The same scalar, as the body sees it."""
        if not str(text).startswith("%"):
            return text
        if text not in self._sent:
            self.caller.store(type, text, self.caller.offset(self._captured, _WORDS, len(self._sent)))
            self._sent[text] = self.code.load(type, self.code.offset("%captured", _WORDS, len(self._sent)))
        return self._sent[text]

    def passed(self, array: Strided) -> Strided:
        shape, strides = ([self.send("i64", n) for n in numbers] for numbers in (array.shape, array.strides))
        return Strided(array.dtype, shape, [], str(self.send("ptr", array.pointer)), strides, array.is_dense)

    def passed_splat(self, array: Splat) -> Splat:
        shape = [self.send("i64", size) for size in array.shape]
        return Splat(self.send(scalar_type(array.dtype), array.text), array.dtype, shape)

    def is_written(self, recipe: Hashable) -> bool:
        """Whether an earlier task began alike and went on by the same recipe. Its body is then this one's too."""
        own, self.code = self.code, self.code.module.task_bodies.setdefault((recipe, *self.code.lines), self.code)
        return self.code is not own

    @contextlib.contextmanager
    def written_in_line(self) -> Iterator[None]:
        """The caller's code writes the body, with its own names. Those that it reads are then sent."""
        with self.caller.diverted(self.code):
            yield
        text, originals = renumbered([*self.code.slots, *self._related_pointers(), *self.code.lines])
        types, self.code.slots, self.code.lines = free_names(text), [], []
        assert types is not None
        for position, (name, type) in enumerate(types.items()):
            if (original := originals[name]) in ("%context", "%task") or original.startswith("@"):
                self.code.do(f"{name} = bitcast {type} {original} to {type}")
            else:
                self.caller.store(type, original, self.caller.offset(self._captured, _WORDS, len(self._sent)))
                self.code.do(f"%sent{position} = getelementptr {_WORDS}, ptr %captured, i64 {len(self._sent)}")
                self.code.do(f"{name} = load {type}, ptr %sent{position}")
                self._sent[original] = name
        self.code.lines += with_plain_labels(text).split("\n")

    def _related_pointers(self) -> Iterator[str]:
        """Derives the views of one array from the first, so that LLVM sees where a stencil reads an element twice."""
        firsts: dict[tuple[str, str], tuple[str, int]] = {}
        for type, name in dict.fromkeys(_INDEXED.findall("\n".join(self.code.lines))):
            origin, distance = self.caller.place_of(name, type)
            first, start = firsts.setdefault((origin, type), (name, distance))
            if name != first and origin != name:
                yield f"{name} = getelementptr {type}, ptr {first}, i64 {distance - start}"

    def _define(self) -> str:
        """Layers of one shape have the same body, which is then compiled once."""
        module = self.caller.module
        text = re.sub(r"!llvm.loop !\d+", "", "\n".join([*self.code.slots, *self.code.lines]))
        if text not in module.tasks:
            module.tasks[text] = f"@task{len(module.tasks)}"
            parameters = "ptr noalias %context, ptr noalias %captured, i64 %task"
            self.code.finish(f"internal i32 {module.tasks[text]}({parameters}) noinline")
        self.caller.slots.append(f"{self._captured} = alloca [{len(self._sent)} x {_WORDS}], align 16")
        return module.tasks[text]

    def _on_threads(self, function: str, count: Int) -> str:
        code = self.caller
        arguments = CONTEXT, ("ptr", function), ("ptr", self._captured), ("i64", count)
        code.spend(code.mul(count, _TASK_WORK))
        manner = ("i64", _TASKS_BETWEEN_POLLS * code.may_poll), ("i1", int(self.is_short))
        return code.call("i32", "ts_parallel", *arguments, *manner)

    def _gave_up(self, status: str) -> str:
        self.caller.leave_if(self.caller.let(f"icmp eq i32 {status}, 1"), "failed")
        return self.caller.let(f"icmp ne i32 {status}, 0")

    def attempt(self, count: Int) -> str:
        """Run the tasks in parallel. Gives whether any of them gave up."""
        return self._gave_up(self._on_threads(self._define(), count))

    def run(self, count: Int, in_parallel: bool, retry: tuple[Int, Int] | None = None) -> None:
        """With `retry`, tasks that give up are all run again in order, with its second number sent for its first."""
        code, function = self.caller, self._define()
        if not in_parallel:
            self._run_in_order(function, count)
        elif retry is None:
            code.leave_unless_done(self._on_threads(function, count))
        else:
            with code.when(self._gave_up(self._on_threads(function, count)), rare=True):
                code.store("i64", retry[1], code.offset(self._captured, _WORDS, list(self._sent).index(retry[0])))
                self._run_in_order(function, count)

    def _run_in_order(self, function: str, count: Int) -> None:
        code = self.caller
        with code.loop(count) as number:
            code.leave_unless_done(code.let(f"call i32 {function}(ptr %context, ptr {self._captured}, i64 {number})"))
            code.spend(_TASK_WORK)
