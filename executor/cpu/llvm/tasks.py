"""Functions that the thread pool calls, once for each of a number of tasks."""

import re
from collections.abc import Hashable

from to_static.executor.cpu.llvm.arrays import Splat, Strided
from to_static.executor.cpu.llvm.code import CONTEXT, Code, Int, scalar_type

# A guess will do, since a long task polls by itself.
_TASK_WORK = 1 << 15


class Task:
    """`code` is the function's body, in which `%task` is the task's number."""

    def __init__(self, caller: Code) -> None:
        self.caller, self.code = caller, Code(caller.module)
        self._captured = caller.name("%captured")
        self._sent: dict[Int, str] = {}

    def send(self, type: str, text: Int) -> Int:
        """The same scalar, as the body sees it."""
        if not str(text).startswith("%"):
            return text
        if text not in self._sent:
            self.caller.store(type, text, self.caller.offset(self._captured, "i128", len(self._sent)))
            self._sent[text] = self.code.load(type, self.code.offset("%captured", "i128", len(self._sent)))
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

    def run(self, count: Int, in_parallel: bool, retry: tuple[Int, Int] | None = None) -> None:
        """Layers of one shape have the same body, which is then compiled once.

        With `retry`, tasks that give up are all run again in order, with its second number sent in place of its first.
        """
        code, module = self.caller, self.caller.module
        text = re.sub(r"!llvm.loop !\d+", "", "\n".join([*self.code.slots, *self.code.lines]))
        if text not in module.tasks:
            module.tasks[text] = f"@task{len(module.tasks)}"
            parameters = "ptr noalias %context, ptr noalias %captured, i64 %task"
            self.code.finish(f"internal i32 {module.tasks[text]}({parameters}) noinline")
        code.slots.append(f"{self._captured} = alloca [{len(self._sent)} x i128]")
        if not in_parallel:
            return self._run_in_order(module.tasks[text], count)
        arguments = CONTEXT, ("ptr", module.tasks[text]), ("ptr", self._captured), ("i64", count)
        status = code.call("i32", "ts_parallel", *arguments)
        if retry is None:
            code.leave_unless_done(status)
        else:
            code.leave_if(code.let(f"icmp eq i32 {status}, 1"), "failed")
            with code.when(code.let(f"icmp ne i32 {status}, 0"), rare=True):
                code.store("i64", retry[1], code.offset(self._captured, "i128", list(self._sent).index(retry[0])))
                self._run_in_order(module.tasks[text], count)
        code.spend(code.mul(count, _TASK_WORK))

    def _run_in_order(self, function: str, count: Int) -> None:
        code = self.caller
        with code.loop(count) as number:
            code.leave_unless_done(code.let(f"call i32 {function}(ptr %context, ptr {self._captured}, i64 {number})"))
            code.spend(_TASK_WORK)
