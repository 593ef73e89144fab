"""Follow shell text along every branch, and list the commands on the way."""

from dataclasses import dataclass, field, replace

from tree_sitter import Node

from guard.policy.shell import builtins, choices
from guard.policy.shell.inner_code import Code, inner_code
from guard.policy.shell.records import Command, Doubt, Reading, ScriptReader, Unresolved
from guard.policy.shell.simple import Simple, expanded, fed, redirects_of
from guard.policy.shell.state import ANYTHING, GUESS, State, like, merged, shown
from guard.policy.shell.syntax import SIMPLE, Source, Step, steps
from guard.policy.shell.words import Expander
from guard.policy.shell.wrappers import unwrapped

_MOST_EFFORT = 4_000_000
"""In characters parsed and expanded. Loops, calls and variables can multiply a short text without end."""
_EFFORT_OF_A_STEP = 200
_DEEPEST = 16
Outcome = tuple[State, State]
"""The state after success, and after failure."""


class _TooMuch(Exception):
    pass


@dataclass
class _Frame:
    """A function or a loop that is under way."""

    left_by: tuple[str, ...]
    left_with: list[State] = field(default_factory=list)
    local: list[str] = field(default_factory=list)


def _unsure(state: State) -> tuple[object, ...]:
    """All of a state that a later round could read, with every unresolved value alike."""
    values = {name: GUESS if GUESS in "".join(each) else each for name, each in state.variables.items()}
    return GUESS in state.cwd or state.cwd, values, state.exported, state.export_all, set(state.functions)


def _parted(state: State, holds: bool | None) -> Outcome:
    if holds is None:
        return state, state
    never = replace(state, reached=False)
    return (state, never) if holds else (never, state)


class Walk:
    def __init__(self, read_script: ScriptReader | None, choosing: bool) -> None:
        self._read_script, self._choosing = read_script, choosing
        self._commands: list[Command] = []
        self._outputs: list[str] = []
        """What each command prints."""
        self._unresolved: list[Unresolved] = []
        self._written: list[str] = []
        self._inputs: list[str] = []
        self._background = False
        self._variables: set[tuple[str, str]] = set()
        self._frames: list[_Frame] = []
        self._effort = self._depth = 0
        self._place = ("", 1)

    def read(self, text: str, state: State) -> Reading:
        try:
            self._text(shown(text), "", 1, state)
        except (_TooMuch, RecursionError):
            self._unresolved.append(Unresolved(Doubt.LIMIT, "", *self._place))
        of_commands = [doubt for command in self._commands for doubt in command.unresolved]
        unresolved = tuple(dict.fromkeys([*of_commands, *self._unresolved]))
        written, inputs = (tuple(dict.fromkeys(paths)) for paths in (self._written, self._inputs))
        commands, variables = tuple(self._commands), frozenset(self._variables)
        return Reading(commands, unresolved, written, inputs, self._background, variables)

    def spend(self, effort: int) -> None:
        self._effort += effort
        if self._effort > _MOST_EFFORT:
            raise _TooMuch

    def unreadable(self, source: Source, offset: int) -> None:
        self._unresolved.append(Unresolved(Doubt.SYNTAX, "", source.script, source.line(offset)))

    def output(self, text: str, source: Source, offset: int, state: State) -> str:
        first = len(self._commands)
        self._text(text, source.script, source.line(offset), state)
        said = [each for each in self._outputs[first:] if each]
        del self._outputs[first:]
        self._outputs += [""] * (len(self._commands) - first)
        return like(said[0], GUESS * (">" in text)) if len(said) == 1 else ANYTHING

    def _text(self, text: str, script: str, line: int, state: State) -> Outcome:
        self.spend(len(text) + _EFFORT_OF_A_STEP)
        source = Source(text, script, line)
        for offset in source.faults[:1]:
            self.unreadable(source, offset)
            state = state.doubting(self._unresolved[-1])
        root = source.root
        return self._block(root.children if root.type == "program" else [root], source, state)

    def _block(self, nodes: list[Node], source: Source, state: State) -> Outcome:
        outcome = (state, state)
        for chain, background in steps(nodes):
            if chain:
                state = merged(*outcome)
                after = self._chain(chain, source, state)
                outcome = (state, state) if background else after
                self._background |= background
        return outcome

    def _note_variables(self, state: State) -> None:
        self._variables |= {(name, shown(v)) for name, values in state.variables.items() for v in values}

    def _chain(self, chain: list[Step], source: Source, state: State) -> Outcome:
        pipelines: list[list[Step]] = []
        for step in chain:
            pipelines += [] if step.operator in ("|", "|&") else [[]]
            pipelines[-1].append(step)
        good = bad = state
        for first, *piped in pipelines:
            before = bad if first.operator == "||" else good
            after = self._step(first, source, before)
            self._note_variables(after[0])  # A branch's last value may be lost where the branches meet.
            for step in piped:
                self._step(step, source, replace(before, input=ANYTHING))
            after = (before, before) if piped else after
            good = merged(good, after[0]) if first.operator == "||" else after[0]
            bad = merged(after[1], bad) if first.operator == "&&" else after[1]
        return good, bad

    def _step(self, step: Step, source: Source, state: State) -> Outcome:
        self._place = place = (source.script, source.line(step.node.start_byte))
        self.spend(_EFFORT_OF_A_STEP + 10 * (len(state.variables) + len(state.doubts)))
        self._note_variables(state)
        expander = Expander(source, state, self)
        simple = expanded(step, source, expander) if step.node.type in SIMPLE else None
        given = fed(redirects_of(step), source, expander, self._written, self._inputs)
        inside, self._place = replace(expander.state, input=given), place
        if simple:
            good, bad = self._simple(simple, inside, expander.vanished)
        else:
            good, bad = self._compound(step, source, inside)
        after = replace(good, input=state.input)
        return after, after if bad is good else replace(bad, input=state.input)

    def _compound(self, step: Step, source: Source, state: State) -> Outcome:
        node, children = step.node, step.node.children
        if node.type == "negated_command":
            return self._step(Step("", children[-1], step.redirects), source, state)[::-1]
        if node.type == "compound_statement" and children[0].type == "{":
            return self._block(children, source, state)
        if node.type == "subshell":
            self._block(children, source, state)
        elif node.type == "function_definition" and (body := node.child_by_field_name("body")):
            name = source.of(node.child_by_field_name("name") or node)
            state = replace(state, functions={**state.functions, name: (source, body)})
        elif node.type == "if_statement":
            state = self._if(node, source, state)
        elif node.type == "case_statement":
            state = self._case(node, source, state)
        elif node.type in ("for_statement", "c_style_for_statement", "while_statement"):
            self._frames.append(frame := _Frame(("break", "continue")))
            state = merged(self._loop(node, source, state), *frame.left_with)
            self._frames.pop()
        elif not node.type.endswith("_redirect"):
            state = self._expression(node.start_byte, node.end_byte, source, state)
        if self._choosing and node.type == "test_command":
            return _parted(state, choices.tested(node, source, Expander(source, state, self)))
        return state, state

    def _expression(self, start: int, end: int, source: Source, state: State) -> State:
        """A test or arithmetic. Only its substitutions run anything."""
        Expander(source, state, self).string((start, end))
        if "((" in source.text[start : start + 8]:
            return builtins.effect(["let", source.text[start:end]], state) or state
        return state

    def _if(self, node: Node, source: Source, state: State) -> State:
        clauses = [child for child in node.children if child.type in ("elif_clause", "else_clause")]
        ends = []
        for clause in [node, *clauses]:
            own = [child for child in clause.children if child not in clauses]
            then = next((number for number, child in enumerate(own) if child.type == "then"), 0)
            taken, state = self._block(own[:then], source, state)
            ends.append(merged(*self._block(own[then:], source, taken)))
        return merged(*ends, *([] if clauses and clauses[-1].type == "else_clause" else [state]))

    def _case(self, node: Node, source: Source, state: State) -> State:
        ends, start, fallen = [], state, list[State]()
        for item in node.named_children:
            if item.type != "case_item":
                self._expression(
                    item.start_byte, item.end_byte, source, state
                ) if item.type != "comment" else None
                continue
            patterns = item.children_by_field_name("value")
            for pattern in patterns:
                self._expression(pattern.start_byte, pattern.end_byte, source, state)
            body = [child for child in item.children if child not in patterns]
            if self._choosing:
                expander, subject = Expander(source, state, self), node.child_by_field_name("value")
                value, *wanted = (choices.value_of(each, source, expander) for each in (subject, *patterns))
                chosen, state = _parted(state, choices.matches(value, wanted))
                start = merged(chosen, *fallen)
            ends.append(merged(*self._block(body, source, start)))
            fallen = ends[-1:] if item.child_by_field_name("fallthrough") else []
            start = merged(state, *fallen)
        return merged(*ends, state)

    def _loop(self, node: Node, source: Source, state: State) -> State:
        body = node.children_by_field_name("body")
        if variable := node.child_by_field_name("variable"):
            expander = Expander(source, state, self)
            spans = source.words(node.children_by_field_name("value"))
            items = [item for span in spans for item in expander.fields(span)]
            for item in items if spans else state.variables.get("@", (ANYTHING,)):
                state = state.with_variable(source.of(variable), (item,))
                after = merged(*self._block(body, source, state))
                state = merged(after, state) if GUESS in item else after
            return state
        head = [child for child in node.children if child not in body]
        if node.type == "c_style_for_statement":
            state, head = self._expression(head[1].start_byte, head[-1].end_byte, source, state), []
        # Each round shows more of what the loop changes. The last lists its commands, with all that unresolved.
        first, start = len(self._commands), state
        while True:
            after = merged(state, *self._block([*head, *body], source, state))
            if after == state or (state is not start and _unsure(after) == _unsure(state)):
                return after
            del self._commands[first:], self._outputs[first:]
            state = after

    def _simple(self, simple: Simple, state: State, vanished: bool) -> Outcome:
        if not simple.words:
            state = simple.applied(state)
            return state, state
        if simple.words[0] in state.functions:
            after = self._call(simple.words, simple.applied(state, export=True))
            after = after.restored(list(simple.assignments), state)
            return after, after
        declares = simple.words[0] in builtins.DECLARATIONS
        wrappers, words, own = unwrapped(
            simple.words, state if declares else simple.applied(state, export=True)
        )
        self.spend(len(wrappers) * len(simple.words))
        self._record(wrappers, words, own, vanished)
        if self._choosing and words[0] == "test":
            return _parted(state, choices.compared(words[1:]))
        in_this_shell = set(wrappers) <= {"builtin", "command", "time"}
        if in_this_shell and (
            changed := builtins.effect(words, simple.applied(state) if declares else state)
        ):
            if words[0] in ("local", "declare", "typeset") and (frame := self._frame("return")):
                frame.local += [] if "-g" in words else words[1:]
            self._outputs[-1] = ""
            return changed, changed if words[0] == "read" else replace(state, reached=False)
        if in_this_shell and words[0] in ("exit", "return", "break", "continue"):
            if frame := self._frame(words[0]):
                frame.left_with.append(state)
            state = replace(state, reached=False)
        elif code := inner_code(words, own, self._read_script):
            self._commands[-1] = replace(self._commands[-1], opened=code.text is not None)
            after = self._inner(code)
            if code.shared and in_this_shell:
                state = after.restored([*simple.assignments, "BASH_SOURCE"], state)
        return state, state

    def _frame(self, left_by: str) -> _Frame | None:
        return next((frame for frame in reversed(self._frames) if left_by in frame.left_by), None)

    def _call(self, words: list[str], state: State) -> State:
        source, body = state.functions[words[0]]
        if self._depth >= _DEEPEST:
            self._unresolved.append(Unresolved(Doubt.LIMIT, "", *self._place))
            return state
        self._frames.append(frame := _Frame(("return",)))
        self._depth += 1
        outcome = self._block([body], source, state.with_variable("@", tuple(words[1:])))
        self._depth -= 1
        self._frames.pop()
        return merged(*outcome, *frame.left_with).restored(["@", *frame.local], state)

    def _inner(self, code: Code) -> State:
        state, (script, line) = code.state, self._place
        if code.text is None or GUESS in code.text or self._depth >= _DEEPEST:
            self._unresolved.append(Unresolved(Doubt.CODE, code.name, script, line))
            state = state.doubting(self._unresolved[-1])
        if code.text is None or self._depth >= _DEEPEST:
            return state
        self._frames.append(frame := _Frame(("return",)))
        self._depth += 1
        state = replace(state, input=None) if code.text == state.input else state
        outcome = self._text(shown(code.text), code.path or script, 1 if code.path else line, state)
        self._depth -= 1
        self._frames.pop()
        return merged(*outcome, *frame.left_with)

    def _record(self, wrappers: list[str], words: list[str], state: State, vanished: bool) -> None:
        env = state.env
        self._variables |= {(name, shown(value)) for name, value in env.items()}
        doubts = [(Doubt.PROGRAM, word) for word in words[:1] if GUESS in word]
        doubts += [(Doubt.ARGUMENT, word) for word in (*wrappers, *words[1:]) if GUESS in word]
        doubts += [(Doubt.ARGUMENT, "")] if vanished else []
        doubts += [(Doubt.CWD, state.cwd)] if GUESS in state.cwd else []
        doubts += [(Doubt.VARIABLE, name) for name, value in env.items() if GUESS in value]
        own = [Unresolved(kind, shown(subject), *self._place) for kind, subject in doubts]
        self._outputs.append(builtins.printed(words, state))
        self._commands.append(
            Command(
                tuple(map(shown, words)),
                tuple(map(shown, wrappers)),
                shown(state.cwd),
                {name: shown(value) for name, value in env.items()},
                None if state.input is None else shown(state.input),
                *self._place,
                unresolved=(*own, *state.doubts),
                reached=state.reached,
            )
        )
