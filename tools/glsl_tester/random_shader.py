"""Writes random GLSL that has exactly one right result.

All arithmetic is on integers, every index is in range, and every loop ends. A barrier stands only where the whole
workgroup arrives. From one barrier to the next, each array that threads share is put to one `Use`, so nothing races.
"""

from __future__ import annotations

import math
import random
from dataclasses import dataclass, replace
from enum import Enum, auto
from typing import Literal

import numpy as np

from glsl_case import EXACT, Array, Block, Buffer, Dispatch, Draw, Target, pack, ssbo
from glsl_data import FULL_SCREEN

Lines = list[str]

INPUTS = 256
# The second binding of the work buffer starts this many words into it.
ALIAS_OFFSET = 16
VARYING = ["v0", "v1", "v2", "v3"]
UNIFORM = ["u0", "u1"]
COMMUTING = ["atomicAdd", "atomicMin", "atomicMax", "atomicAnd", "atomicOr", "atomicXor"]
MAX_DEPTH = 4
MAX_LOOP_DEPTH = 3


class Use(Enum):
    """What threads may do with a shared array until the next barrier."""

    OWN = auto()  # Each does anything with the element at its `slot`, which no other has.
    READ = auto()  # Each reads any element.
    COMBINE = auto()  # Each applies the same commuting atomic to any element, and ignores the result.


@dataclass(frozen=True)
class Phase:
    use: Use
    # With `Use.OWN` a thread keeps to this binding, since a compiler may assume that two bindings do not alias.
    binding: str
    atomic: str


@dataclass(frozen=True)
class Scope:
    """A loop or a switch, as the jumps inside it see it."""

    kind: Literal["loop", "switch"]
    # If the whole workgroup goes through it together, a jump must be uniform and must restore these phases.
    phases: dict[str, Phase] | None
    # What must hold for a `continue`, which otherwise could skip the test that ends the loop.
    may_continue: str = "true"


@dataclass(frozen=True)
class Place:
    """The control flow around a statement."""

    # Whether the whole workgroup gets here together.
    together: bool
    depth: int = 0
    scopes: tuple[Scope, ...] = ()
    counters: tuple[str, ...] = ()
    # How to leave the function, if no barrier follows.
    leave: Literal["", "main", "function"] = ""

    def inside(self, together: bool) -> Place:
        return replace(self, together=together, depth=self.depth + 1)


def indented(lines: Lines) -> Lines:
    return [f"    {line}" for line in lines]


def block(head: str, lines: Lines) -> Lines:
    return [f"{head} {{", *indented(lines), "}"]


class Writer:
    """One shader in the making. In a pixel shader, all pixels count as one workgroup that has no barriers."""

    def __init__(self, rng: random.Random, threads: int, is_pixel: bool) -> None:
        self.rng, self.threads, self.is_pixel = rng, threads, is_pixel
        self.budget = rng.randrange(8, 30)
        self.names = 0
        self.functions: Lines = []

        # Most shaders leave much out. Shared memory, for one, brings an order that would hide a buffer's lack of it.
        self.barrier_weight = 0 if is_pixel else rng.choice([0, 3, 6, 6])
        self.flow_weight = rng.choice([1, 3, 3, 6])
        self.has_counters = self.chance(0.25)
        self.has_alias = self.chance(0.5)
        # ACO keeps a short array in registers, and a long one in scratch.
        self.private_size = rng.choice([0, 0, 0, 0, 3, 8, 0 if is_pixel else 72])
        arrays = ["work"] if is_pixel else rng.choice([["work"], ["work"], ["work"], ["lds"], ["work", "lds"]])
        self.phases = {array: Phase(Use.OWN, array, COMMUTING[0]) for array in arrays}

    def chance(self, probability: float) -> bool:
        return self.rng.random() < probability

    def name(self, prefix: str) -> str:
        self.names += 1
        return f"{prefix}{self.names}"

    # Expressions have no side effects.

    def constant(self) -> str:
        edges = [0, 1, 2, 3, 7, 31, 32, 64, 255, 0x8000_0000, 0xFFFF_FFFF]
        return f"{self.rng.choice([*edges, self.rng.getrandbits(8), self.rng.getrandbits(32)])}u"

    def leaf(self, place: Place, uniform: bool) -> str:
        leaves = [*UNIFORM, "push.x", "push.y", self.constant()]
        if not self.is_pixel:
            leaves.append("gl_WorkGroupID.x")
        if not uniform or place.together:
            leaves += place.counters * 2
        if not uniform:
            leaves += [*VARYING * 3, "id", "id"]
        return self.rng.choice(leaves)

    def value(self, place: Place, uniform: bool = False, depth: int = 2) -> str:
        if depth == 0 or self.chance(0.3):
            return self.leaf(place, uniform)
        a = self.value(place, uniform, depth - 1)
        b = self.value(place, uniform, depth - 1)
        common = [f"({a} {operator} {b})" for operator in "++-^^*&|"]
        rare = [
            f"({a} << ({b} & 31u))",
            f"({a} >> ({b} & 31u))",
            f"uint(int({a}) >> ({b} & 31u))",
            f"min({a}, {b})",
            f"uint(max(int({a}), int({b})))",
            f"({a} % (({b} & 255u) + 1u))",
            f"uint(bitCount({a}))",
            f"uint(findMSB({a}))",
            f"bitfieldReverse({a})",
            f"uint(float({a} & 1023u) * float({b} & 1023u))",
            f"({self.condition(place, uniform, 0)} ? {a} : {b})",
            f"inputs[{a} % {INPUTS}u]",
            f"inputs[{a} % {INPUTS}u]",
        ]
        if self.private_size and not uniform:
            rare += [f"own[{a} % {self.private_size}u]"] * 4
        return self.rng.choice(common if self.chance(0.6) else rare)

    def condition(self, place: Place, uniform: bool, depth: int = 1) -> str:
        if depth and self.chance(0.15):
            left = self.condition(place, uniform, 0)
            right = self.condition(place, uniform, 0)
            return f"({left} {self.rng.choice(['&&', '||', '!='])} {right})"
        if not uniform and self.chance(0.25):
            # These split a workgroup into runs, so that whole waves and parts of waves skip a branch.
            return f"(id {self.rng.choice(['<', '<', '>=', '=='])} {self.rng.randrange(self.threads)}u)"
        a = self.value(place, uniform, depth)
        b = self.value(place, uniform, depth)
        bits = self.rng.choice([1, 2, 3, 12, 15])
        return self.rng.choice([f"({a} < {b})", f"(({a} & {bits}u) == 0u)", f"(({a} & {bits}u) != 0u)"])

    # Memory

    def bindings(self, array: str) -> list[str]:
        return [array, "alias"] if array == "work" and self.has_alias else [array]

    def element(self, binding: str, index: str) -> str:
        """An element of the workgroup's part of an array."""
        start = {"lds": "", "work": f"base + {ALIAS_OFFSET}u + ", "alias": "base + "}[binding]
        return f"{binding}[{start}{index}]"

    def any_index(self, place: Place) -> str:
        count, uniform = self.threads, self.value(place, uniform=True, depth=0)
        return self.rng.choice(
            [
                f"{count - 1}u - id",
                f"(id + 1u) % {count}u",
                f"(id + {uniform}) % {count}u",
                f"{uniform} % {count}u",
                f"{self.rng.randrange(count)}u",
                f"{self.value(place)} % {count}u",
            ]
        )

    def access(self, place: Place, array: str) -> Lines:
        phase, variable, value = self.phases[array], self.rng.choice(VARYING), self.value(place)
        if phase.use is Use.READ:
            binding = self.rng.choice(self.bindings(array))
            return [f"{variable} += {self.element(binding, self.any_index(place))};"]
        if phase.use is Use.COMBINE:
            return [f"{phase.atomic}({self.element(phase.binding, self.any_index(place))}, {value});"]
        own = self.element(phase.binding, "slot")
        plain = [f"{own} = {variable} + {value};", f"{own} += {value};", f"{variable} ^= {own};"]
        atomics = [
            f"{variable} = {self.rng.choice([*COMMUTING, 'atomicExchange'])}({own}, {value});",
            f"{variable} = atomicCompSwap({own}, {self.rng.choice(VARYING)}, {value});",
        ]
        # What an atomic returns to a helper invocation is undefined.
        if self.is_pixel or not self.chance(0.15):
            return [self.rng.choice(plain)]
        # Without a fence, Mesa 22.3 drops a store that only an atomic reads.
        return ["memoryBarrierShared();" if array == "lds" else "memoryBarrierBuffer();", self.rng.choice(atomics)]

    def barrier(self) -> str:
        return "memoryBarrierBuffer(); barrier();" if "work" in self.phases else "barrier();"

    def return_to(self, phases: dict[str, Phase] | None) -> Lines:
        """Lets control flow join code that was written for `phases`."""
        if phases is None or phases is self.phases:
            return []
        self.phases = phases
        return [self.barrier()]

    def next_phase(self, place: Place) -> Lines:
        """A barrier, after which each array has a new use, and threads may have traded slots."""
        uses = [Use.OWN] * 4 + [Use.READ] * 3 + [Use.COMBINE]
        self.phases = {
            array: Phase(self.rng.choice(uses), self.rng.choice(self.bindings(array)), self.rng.choice(COMMUTING))
            for array in self.phases
        }
        count, distance = self.threads, self.value(place, uniform=True, depth=0)
        trades = [
            "id",
            "id",
            f"{count - 1}u - slot",
            f"(slot + 1u) % {count}u",
            f"(id + ({distance} & 63u)) % {count}u",
        ]
        lines = [self.barrier(), f"slot = {self.rng.choice(trades)};"]
        return lines + self.access(place, self.rng.choice(list(self.phases)))

    def reduction(self) -> Lines:
        """A prefix sum or a tree sum in place, whose distance the compiler may or may not know."""
        array = self.rng.choice(list(self.phases))
        source, destination = self.rng.choice(self.bindings(array)), self.rng.choice(self.bindings(array))
        count, step, term = self.threads, self.name("d"), self.name("t")
        limit = self.rng.choice([f"{min(count, 8)}u", f"min(push.x | 8u, {count}u)"])
        own = self.element(destination, "id")
        if self.chance(0.5):
            turn = [
                f"uint {term} = id >= {step} ? {self.element(source, f'id - {step}')} : 0u;",
                self.barrier(),
                f"{own} += {term};",
            ]
        else:
            takes_part = f"id % (2u * {step}) == 0u && id + {step} < {count}u"
            turn = [f"if ({takes_part}) {own} += {self.element(source, f'id + {step}')};"]
        head = f"for (uint {step} = 1u; {step} < {limit}; {step} *= 2u)"
        return [self.barrier(), *block(head, [*turn, self.barrier()])]

    # Statements

    def statements(self, place: Place, least: int = 1, most: int = 3) -> Lines:
        return [line for _ in range(self.rng.randint(least, most)) for line in self.statement(place)]

    def statement(self, place: Place) -> Lines:
        self.budget -= 1
        flow = self.flow_weight if self.budget > 0 and place.depth < MAX_DEPTH else 0
        barriers = self.barrier_weight if place.together else 0
        kinds = [
            (5, lambda: self.assignment(place)),
            (4, lambda: self.access(place, self.rng.choice(list(self.phases)))),
            (self.has_counters, lambda: self.counter_update(place)),
            (barriers, lambda: self.next_phase(place)),
            (barriers / 8, self.reduction),
            (flow, lambda: self.branch(place)),
            (flow * (len(place.counters) < MAX_LOOP_DEPTH), lambda: self.loop(place)),
            (flow / 4, lambda: self.switch(place)),
            (flow / 4, lambda: self.call(place)),
            (3 * bool(place.scopes or place.leave), lambda: self.conditional_jump(place)),
        ]
        [(_, write)] = self.rng.choices(kinds, [weight for weight, _ in kinds])
        return write()

    def assignment(self, place: Place) -> Lines:
        operator = self.rng.choice(["+=", "+=", "^=", "="])
        if place.together and self.chance(0.2):
            return [f"{self.rng.choice(UNIFORM)} {operator} {self.value(place, uniform=True)};"]
        if self.private_size and self.chance(0.4):
            return [f"own[{self.value(place, depth=1)} % {self.private_size}u] {operator} {self.value(place)};"]
        return [f"{self.rng.choice(VARYING)} {operator} {self.value(place)};"]

    def counter_update(self, place: Place) -> Lines:
        """All workgroups share the counters, of which each atomic has four to itself."""
        kind = self.rng.randrange(len(COMMUTING))
        index = f"{4 * kind}u + ({self.value(place, depth=0)} & 3u)"
        return [f"{COMMUTING[kind]}(counters[{index}], {self.value(place)});"]

    def arm(self, place: Place) -> Lines:
        """Statements that control flow may skip."""
        phases = self.phases
        return self.statements(place) + self.return_to(phases)

    def branch(self, place: Place) -> Lines:
        uniform = self.chance(0.35)
        inner = place.inside(place.together and uniform)
        lines = block(f"if ({self.condition(place, uniform)})", self.arm(inner))
        if self.chance(0.4):
            lines += block("else", self.arm(inner))
        return lines

    def switch(self, place: Place) -> Lines:
        uniform = self.chance(0.35)
        together = place.together and uniform
        scope = Scope("switch", self.phases if together else None)
        inner = replace(place.inside(together), scopes=(*place.scopes, scope))
        labels = [f"case {number}u:" for number in self.rng.sample(range(4), self.rng.randint(1, 3))]
        if self.chance(0.6):
            labels.append("default:")
        head = f"switch ({self.value(place, uniform)} & 3u)"
        lines = []
        for label in labels:
            falls_through = self.chance(0.25)
            lines += [label, *indented(self.arm(inner) + ([] if falls_through else ["break;"]))]
        return block(head, lines)

    def call(self, place: Place) -> Lines:
        name = self.name("f")
        inner = Place(together=False, depth=place.depth + 1, counters=place.counters, leave="function")
        parameters = ", ".join(f"uint {counter}" for counter in place.counters)
        body = [*self.statements(inner, 2, 3), f"return {self.value(inner)};"]
        self.functions += [*block(f"uint {name}({parameters})", body), ""]
        result = self.name("t")
        return [f"uint {result} = {name}({', '.join(place.counters)});", f"{self.rng.choice(VARYING)} += {result};"]

    def leave(self, place: Place) -> str:
        return f"return {self.value(place)};" if place.leave == "function" else "finish(); return;"

    def conditional_jump(self, place: Place) -> Lines:
        jumps: list[tuple[str, Scope | None]] = []
        if place.leave:
            jumps.append((self.leave(place), None))
        if self.is_pixel:
            # It is never a loop's only way out, since Mesa 22.3 miscompiles a loop that has no `break`.
            jumps.append(("discard;", None))
        if place.scopes:
            jumps += [("break;", place.scopes[-1])] * 2
        loops = [scope for scope in place.scopes if scope.kind == "loop"]
        if loops and loops[-1].may_continue != "false":
            jumps += [("continue;", loops[-1])] * 2
        jump, scope = self.rng.choice(jumps)

        phases = scope.phases if scope else None
        if phases is not None and not place.together:
            return self.assignment(place)
        condition = self.condition(place, uniform=phases is not None or self.chance(0.2))
        if scope and jump == "continue;" and scope.may_continue != "true":
            condition = f"{scope.may_continue} && {condition}"
        if not scope:
            # Few threads leave, so that the rest of the function still shows.
            condition = f"{condition} && {self.condition(place, uniform=False)}"
        before = self.phases
        body = self.statements(place.inside(phases is not None), 0, 1) if self.budget > 0 else []
        body += [*self.return_to(phases), jump]
        self.phases = before
        return block(f"if ({condition})", body)

    def loop(self, place: Place) -> Lines:
        together = place.together and self.chance(0.5)
        uniform = together or self.chance(0.15)
        counter, phases = self.name("k"), self.phases
        outside = replace(place, together=together, counters=(*place.counters, counter))

        def body(may_continue: str) -> Place:
            scope = Scope("loop", phases if together else None, may_continue)
            return replace(outside.inside(together), scopes=(*place.scopes, scope))

        def is_over() -> str:
            return f"{counter} > ({self.value(outside, uniform, 1)} & 3u)"

        if self.chance(0.2):
            return block(f"for (uint {counter} = 0u; !({is_over()}); {counter}++)", self.arm(body("true")))
        if self.chance(0.1):
            lines = block("do", [f"{counter}++;", *self.arm(body("true"))])
            return [f"uint {counter} = 0u;", *lines, f"while (!({is_over()}));"]

        def way_out() -> Lines:
            """Ends the loop by its fifth turn."""
            before = self.phases
            head = f"if ({is_over()})"
            lines = self.statements(body("false").inside(together), 0, 2) + self.return_to(phases)
            lines.append(self.leave(place) if place.leave and self.chance(0.25) else "break;")
            self.phases = before
            return block(head, lines)

        # The loop has no test of its own. Its way out lies anywhere in it, or in both arms of a branch.
        lines = self.statements(body(f"{counter} < 2u"), 0, 2)
        if self.chance(0.3):
            lines += block(f"if ({self.condition(outside, uniform)})", way_out())
            lines += block("else", way_out())
        else:
            lines += way_out()
        lines += self.statements(body("true"), 0, 2) + self.return_to(phases)
        return block(f"for (uint {counter} = 0u;; {counter}++)", lines)

    def shader(self, layout: str, id: str, base: str) -> str:
        start = [f"id = {id};", f"base = {base};", "slot = id;"]
        start += [f"{name} = inputs[(base + id + {37 * n}u) % {INPUTS}u];" for n, name in enumerate(VARYING)]
        start += ["u0 = push.z;", f"u1 = inputs[push.w % {INPUTS}u];"]
        variables = ["id", "base", "slot", *VARYING, *UNIFORM]
        declarations, finish = [], []
        if self.private_size:
            variables.append(f"own[{self.private_size}]")
            start.append(f"for (uint i = 0u; i < {self.private_size}u; i++) own[i] = v0 + i;")
            finish.append(f"v3 += own[v0 % {self.private_size}u];")
        if self.has_alias:
            # This never runs. Mesa takes a binding that the shader does not write to be constant, even across barriers.
            stores = [f"{self.element(binding, 'slot')} = 0u;" for binding in ("work", "alias")]
            start += block("if (push.x == push.y && push.z == push.w)", stores)
        if "lds" in self.phases:
            declarations.append(f"shared uint lds[{self.threads}];")
            start.append("lds[slot] = v1;")
        finish.append(f"{'color' if self.is_pixel else 'results[base + id]'} = uvec4(v0, v1, v2 + u0, v3 + u1);")

        # Threads may leave only when no barrier is left to come.
        body: Lines = []
        last_part = self.rng.randrange(8) if self.barrier_weight else self.budget
        while self.budget > last_part:
            body += self.statement(Place(together=True))
        if "lds" in self.phases:
            self.phases = {**self.phases, "lds": Phase(Use.READ, "lds", COMMUTING[0])}
            body += [self.barrier(), "v2 ^= lds[id];"]
        while self.budget > 0:
            body += self.statement(Place(together=False, leave="main"))

        # A barrier orders a workgroup's accesses whether or not they are coherent.
        qualifier = self.rng.choice(["", "coherent "])
        lines = [
            "#version 460",
            layout,
            "layout(push_constant) uniform Push { uvec4 push; };",
            "layout(binding = 0) readonly buffer Inputs { uint inputs[]; };",
            f"layout(binding = 1) {qualifier}buffer Work {{ uint work[]; }};",
            f"layout(binding = 2) {qualifier}buffer Alias {{ uint alias[]; }};",
            "layout(binding = 3) buffer Counters { uint counters[]; };",
            *([] if self.is_pixel else ["layout(binding = 4) buffer Results { uvec4 results[]; };"]),
            *declarations,
            f"uint {', '.join(variables)};",
            "",
            *block("void finish()", finish),
            "",
            *self.functions,
            *block("void main()", [*start, *body, "finish();"]),
        ]
        return "\n".join([*lines, ""])


def workgroup_size(rng: random.Random, lanes: int) -> tuple[int, int, int]:
    one_wave = [(lanes, 1, 1), (lanes, 1, 1), (lanes, 1, 1), (8, lanes // 8, 1)]
    part_of_a_wave = [(rng.randrange(1, lanes), 1, 1), (lanes // 2, 1, 1), (rng.randint(1, 5), 3, 2)]
    several_waves = [(2 * lanes, 1, 1), (rng.randrange(lanes + 1, 3 * lanes), 1, 1), (8, 4, 3)]
    return rng.choice(one_wave + part_of_a_wave + several_waves)


def random_case(seed: int) -> tuple[Dispatch | Draw, int]:
    """A case, and the wave size to compile it for."""
    rng = random.Random(seed)
    lanes = rng.choice([32, 64])

    def words(count: int) -> Array:
        return np.frombuffer(rng.randbytes(4 * count), np.uint32)

    def bindings(threads: int) -> list[Block]:
        work = Buffer("work", words(ALIAS_OFFSET + threads), EXACT)
        counters = ssbo("counters", words(4 * len(COMMUTING)), EXACT)
        return [ssbo("inputs", words(INPUTS)), Block(work), Block(work, offset=4 * ALIAS_OFFSET), counters]

    about, push = f"Random GLSL from seed {seed}.", pack(words(4))
    if rng.random() < 0.2:
        width, height = rng.choice([(2, 2), (1, 1), (5, 3), (8, 8), (11, 7)])
        # A helper invocation beyond the target's edge still needs an element to read.
        pixel = f"min(uint(gl_FragCoord.y) * {width}u + uint(gl_FragCoord.x), {width * height - 1}u)"
        writer = Writer(rng, width * height, is_pixel=True)
        shader = writer.shader("layout(location = 0) out uvec4 color;", pixel, "0u")
        target = Target("target0", "rgba32_uint", words(4 * width * height).reshape(height, width, 4), EXACT)
        sets = [bindings(width * height)]
        return Draw(
            about=about, sets=sets, push=push, vertex=FULL_SCREEN, pixel=shader, vertices=3, color=[target]
        ), lanes

    size, groups = workgroup_size(rng, lanes), rng.choice([1, 1, 2, 3])
    threads = math.prod(size)
    layout = f"layout(local_size_x = {size[0]}, local_size_y = {size[1]}, local_size_z = {size[2]}) in;"
    base = "0u" if groups == 1 else f"gl_WorkGroupID.x * {threads}u"
    shader = Writer(rng, threads, is_pixel=False).shader(layout, "gl_LocalInvocationIndex", base)
    sets = [[*bindings(groups * threads), ssbo("results", words(4 * groups * threads), EXACT)]]
    return Dispatch(about=about, sets=sets, push=push, shader=shader, groups=(groups, 1, 1)), lanes
