"""Control flow around the simple statements of one subject."""

from tests.fuzz.grammar import Grammar, rules

# `x` is a vector of floats, `total` a float, and `i` an index that the run computes. Each subject adds to these.
CONTROL = rules(
    statement="""
        $simple | $simple | $statement; $statement
        if $test:
            $statement
        if $test:
            $statement
        else:
            $statement
        for i in range(len(x)):
            $statement
        for i in range(len(x)):
            if $test:
                $jump
            $statement
        while fuel > 0 and $test:
            fuel -= 1
            $statement
        try:
            $statement
            total += x[int($number * 3) % 9]
        except IndexError:
            $simple
    """,
    statement_leaf="$simple",
    jump="break | continue",
)
COMMON = rules(
    index="i | i | 0 | 1 | -1 | i - 1 | int(abs(x[1]) * 7) % len(x)",
    sign="< | >",
    update="+= | -= | =",
)


class Statements(Grammar):
    """A template of several lines takes the indentation of its place. `; ` begins a new line at that indentation."""

    def lines(self, template):
        for line in template.replace("; ", "\n").split("\n"):
            if (name := line.strip()) in ("$statement", "$simple"):
                yield from (line[: line.index("$")] + each for each in self.lines(self.pick(name[1:])))
            else:
                # Each line has its own budget for expressions.
                spent, self.spent = self.spent, 0
                text, self.spent = self.expand(line), spent
                yield text
