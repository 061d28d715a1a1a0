"""The rules of docs/model.md for caches and TLBs, one lookup at a time, counted by event name."""

from collections import Counter, defaultdict, deque
from itertools import groupby

from kernels import synthetic
from kernels.synthetic import HINT, MODIFY, READ, WRITE, Shape

GOLDEN = 0x9E3779B97F4A7C15
PAGE, HUGE_PAGE = 1 << 12, 1 << 21
CODE, PREFETCH = "code", "prefetch"
#: What each kind of lookup counts as behind the first level.
REQUESTS = {
    READ: ("", ".RD", ".RD.DATA"),
    MODIFY: ("", ".RD", ".RD.DATA"),
    WRITE: ("", ".WR"),
    CODE: ("", ".RD", ".RD.CODE"),
    HINT: ("", ".RD", ".RD.PREF"),
    PREFETCH: ("", ".RD", ".RD.PREF"),
}
RESULTS = ("HIT", "MERGE", "MISS")


def scatter(number, bits):
    return number * GOLDEN % 2**64 >> 64 - bits


class Lru:
    """Sets of {name: state}, each with its least recently used first."""

    def __init__(self, set_count, ways):
        self.sets, self.set_count, self.ways = defaultdict(dict), set_count, ways

    def set_of(self, name):
        return self.sets[name % 2**32 % self.set_count]

    def get(self, name):
        return self.set_of(name).get(name)

    def use(self, name):
        """Returns whether it hit, its state, and the name and state that made room for it."""
        members = self.set_of(name)
        is_hit, victim = name in members, (None, {})
        members[name] = members.pop(name, {})
        if len(members) > self.ways:
            oldest = next(iter(members))
            victim = oldest, members.pop(oldest)
        return is_hit, members[name], *victim

    def items(self):
        return [item for members in self.sets.values() for item in members.items()]


def cache_of(shape, model):
    return shape and Lru(shape.sets(model.line_bytes), shape.ways)


class Core:
    def __init__(self, model, thread):
        shapes = {"L1D": model.l1d, "L1I": model.l1i, "L2": model.l2}
        self.caches = {level: cache_of(shape, model) for level, shape in shapes.items() if shape}
        shapes = {"L1D": model.dtlb, "L1I": model.itlb, "LL": model.stlb}
        self.tlbs = {level: Lru(shape.sets, shape.ways) for level, shape in shapes.items()}
        self.thread, self.time, self.streams = thread, 0, {}
        self.fills = {"CACHE": deque(maxlen=64), "TLB": deque(maxlen=64)}
        self.pending = {"CACHE": {}, "TLB": {}}

    def states(self, line):
        """By level, as a snoop finds them: None where the line is absent, or a stale copy."""
        states = {level: cache.get(line) for level, cache in self.caches.items()}
        return {level: None if s and s.get("stale") else s for level, s in states.items()}

    def holds(self, line):
        return any(state is not None for state in self.states(line).values())


class Reference:
    def __init__(self, model):
        self.model, self.cores, self.ll = model, {}, cache_of(model.ll, model)
        self.by_thread, self.by_pc = defaultdict(Counter), defaultdict(Counter)
        #: (thread, holder, record, instruction's index, address, how) for loads and stores.
        self.transfers = []
        self.touched = defaultdict(set)

    # What happens between records.

    def reset(self):
        self.touched.clear()
        self.ll = cache_of(self.model.ll, self.model)
        self.cores = {thread: Core(self.model, thread) for thread in self.cores}

    def end_thread(self, thread):
        core = self.cores.pop(thread, None)
        for cache in core.caches.values() if core else ():
            for line, state in cache.items():
                if state.get("dirty") and self.ll.get(line) is not None:
                    self.ll.get(line)["dirty"] = True
        for _, state in self.ll.items():
            if state.get("writer") is core:
                state["writer"] = None

    def space_changed(self, process, start, end):
        self.touched[process] = {a for a in self.touched[process] if not start <= a < end}
        for core in self.cores.values():
            for tlb in core.tlbs.values() if core.thread.process is process else ():
                for name, state in tlb.items():
                    if state["range"].start < end and state["range"].stop > start:
                        del tlb.set_of(name)[name]

    # Addresses.

    def mapping_at(self, address):
        latest_first = reversed(self.core.thread.process.mappings)
        return next((m for m in latest_first if m[0] <= address < m[1]), (0, 0, 0, 0, 0))

    def line_at(self, address):
        start, _, shared, offset, _ = self.mapping_at(address)
        owner = 2 * shared + 1 if shared else 2 * self.core.thread.process.number
        lines_in_page = PAGE // self.model.line_bytes
        origin = scatter(owner, 54) // lines_in_page * lines_in_page
        return origin + (address - start + offset if shared else address) // self.model.line_bytes

    def page_at(self, address):
        first = address - address % HUGE_PAGE
        edges = [edge for m in self.core.thread.process.mappings for edge in m[:2]]
        inside = [first, *(edge for edge in edges if first < edge < first + HUGE_PAGE)]
        flags, *others = {self.mapping_at(each)[4] for each in inside}
        is_wanted = {"never": False, "madvise": flags & synthetic.HUGE_ADVISED, "always": True}
        is_transparent = flags & synthetic.ANONYMOUS and not flags & synthetic.HUGE_REFUSED
        is_huge = flags & synthetic.HUGE_EXPLICIT or (
            is_transparent and is_wanted[self.model.huge_pages]
        )
        size = HUGE_PAGE if is_huge and not others else PAGE
        return range(address - address % size, address - address % size + size)

    # Counting.

    def count(self, name, amount=1, core=None):
        self.by_thread[(core or self.core).thread][name] += amount
        self.row[name] += amount

    def count_lookup(self, prefix, result, amount=1):
        self.count(f"{prefix}.ACCESS", amount)
        self.count(f"{prefix}.{result}", amount)

    def count_first_levels(self, kind, in_cache, in_tlb, amount=1):
        """A read-modify-write is a read, and then a write that hits."""
        if kind == MODIFY:
            self.count_first_levels(READ, in_cache, in_tlb, amount)
            self.count_lookup("CACHE.L1D", "HIT", amount)
            self.count_lookup("CACHE.L1D.WR", "HIT", amount)
            self.count_lookup("TLB.L1D.STORE", "HIT", amount)
            return
        requests = {CODE: (".RD", ".RD.CODE"), HINT: ("", ".RD")}.get(kind, REQUESTS[kind])
        level = "L1I" if kind == CODE else "L1D"
        for request in requests:
            self.count_lookup(f"CACHE.{level}{request}", in_cache, amount)
        for stream in self.tlb_streams(kind):
            self.count_lookup(f"TLB.{level}.{stream}", in_tlb, amount)

    @staticmethod
    def tlb_streams(kind):
        return {CODE: ["CODE"], HINT: [], WRITE: ["STORE", "LDST"]}.get(kind, ["LOAD", "LDST"])

    def count_sources(self, view, lookups, amount=1, first="L1D", suffix=".RET"):
        """A lookup's route is its result at each level that it reached; the worst one counts."""

        def badness(route):
            supplier = ["", "REMOTE.CACHE", "REMOTE.HITM"].index(route.get("from", ""))
            return supplier, [RESULTS.index(route[k]) for k in ("L1", "L2", "LL") if k in route]

        for index, group in enumerate(("DSRC", "ASRC")):
            route = dict(max([{"L1": "HIT"}, *(pair[index] for pair in lookups)], key=badness))
            if group == "DSRC" and ("from" in route or route.get("LL") == "MISS"):
                self.count(f"{view}.DSRC.{route.get('from', 'LOCAL.MEM')}{suffix}", amount)
            if route.pop("from", None):
                del route["LL"]
            for level, result in route.items():
                level = first if (group, level) == ("DSRC", "L1") else level
                self.count(f"{view}.{group}.{level}.{result}{suffix}".replace(".HIT", ""), amount)

    # Instructions.

    def run(self, thread, records):
        self.core = self.cores.get(thread) or self.cores.setdefault(
            thread, Core(self.model, thread)
        )
        for record in records:
            for index, (instruction, elements) in enumerate(record.steps):
                self.row, self.place = self.by_pc[instruction.pc], (record, index)
                for address in self.pieces(instruction.pc, instruction.length):
                    self.count_sources("FETCH", [self.look_up(CODE, address)], 1, "L1I", "")
                self.execute(instruction.accesses, elements)

    def pieces(self, address, size):
        """The first byte touched in each line."""
        line = self.model.line_bytes
        return [address, *range(address - address % line + line, address + size, line)]

    def execute(self, accesses, elements):
        work = []  # (order, kind, addresses to look up, accesses that this stands for)
        for access, touched in zip(accesses, elements, strict=True):
            if access.direction == HINT and not self.model.prefetcher.software:
                continue
            pieces = [self.pieces(*element) for element in touched]
            if access.shape not in (Shape.STRING, Shape.LANES, Shape.PACKED):
                work += [(0, access.direction, addresses, 1) for addresses in pieces]
                continue
            # Elements in a row, and in one line, go together.
            step = -access.size if touched[1:] and touched[1] < touched[0] else access.size
            marks = [
                (addresses[0] - n * step, [a // self.model.line_bytes for a in addresses])
                for n, addresses in enumerate(pieces)
            ]
            for _, group in groupby(range(len(marks)), marks.__getitem__):
                group = list(group)
                lowest = min(pieces[n] for n in group)
                work.append((group[0], access.direction, lowest, len(group)))

        views = {READ: ["LOAD", "LDST"], WRITE: ["STORE", "LDST"], HINT: []}
        views[MODIFY] = ["LOAD", "STORE", "LDST"]
        whole = {view: [] for access in accesses for view in views[access.direction]}
        for _, kind, addresses, count in sorted(work, key=lambda item: item[0]):
            lookups = [self.look_up(kind, address) for address in addresses]
            self.count_first_levels(kind, "HIT", "HIT", count - 1)
            for view in views[kind]:
                seen = [] if (kind, view) == (MODIFY, "STORE") else lookups
                self.count_sources(view, seen)
                self.count_sources(view, [], count - 1)
                whole[view] += seen
        for view, lookups in whole.items():
            self.count_sources(f"INST.{view}", lookups)

    def look_up(self, kind, address):
        self.address = address
        routes = self.look_up_line(kind, address), self.look_up_page(kind, address)
        self.count_first_levels(kind, routes[0]["L1"], routes[1]["L1"])
        self.core.time += kind != CODE
        return routes

    def first_result(self, table, kind, is_hit, address, span):
        if kind == CODE:
            return "HIT" if is_hit else "MISS"
        fills, earliest = self.core.fills[table], self.core.time - self.model.fill_window
        if not is_hit:
            fills.append((self.core.time, span))
            return "MISS"
        return "MERGE" if any(t >= earliest and address in s for t, s in fills) else "HIT"

    def is_pending(self, table, name, is_miss):
        pending, slot, window = self.core.pending[table], scatter(name, 9), self.model.fill_window
        latest, time = pending.get(slot, (None, 0))
        if is_miss:
            pending[slot] = name, self.core.time
        return latest == name and self.core.time - time <= window and window > 0

    def look_up_page(self, kind, address):
        page = self.page_at(address)
        name = page.start // len(page) | (len(page).bit_length() - 1) << 48
        is_hit, state, _, _ = self.core.tlbs["L1I" if kind == CODE else "L1D"].use(name)
        state["range"] = page
        route = {"L1": self.first_result("TLB", kind, is_hit, address, page)}
        if not is_hit:
            is_hit, state, _, _ = self.core.tlbs["LL"].use(name)
            state["range"] = page
            is_pending = self.is_pending("TLB", name, not is_hit)
            route["LL"] = "MISS" if not is_hit else "MERGE" if is_pending else "HIT"
            for stream in self.tlb_streams(kind):
                self.count_lookup(f"TLB.LL.{stream}", route["LL"])
            if not is_hit and kind != HINT:
                self.touch(page, kind)
        return route

    def touch(self, page, kind):
        touched = self.touched[self.core.thread.process]
        if page.start not in touched:
            touched.add(page.start)
            self.count("PAGE.FIRST_TOUCH")
            self.count("PAGE.FIRST_TOUCH.WR", kind in (WRITE, MODIFY))
            self.count("PAGE.FIRST_TOUCH.HUGE", len(page) == HUGE_PAGE)

    # Caches.

    def look_up_line(self, kind, address):
        level, line = "L1I" if kind == CODE else "L1D", self.line_at(address)
        is_hit, state, victim, its_state = self.core.caches[level].use(line)
        first = address - address % self.model.line_bytes
        span = range(first, first + self.model.line_bytes)
        route = {"L1": self.first_result("CACHE", kind, is_hit, address, span)}
        if kind in (WRITE, MODIFY):
            state["dirty"] = True
            if is_hit:
                self.snoop(kind, line, self.ll.get(line) is not None)
        if not is_hit:
            self.count(f"CACHE.{level}.REFILL")
            route |= self.request(kind, line)
            if its_state.get("dirty"):
                self.write_back("L1D", victim)
            if kind in (READ, WRITE, MODIFY):
                self.prefetch_after(line)
        return route

    def request(self, kind, line):
        route, is_pending = {}, None
        for level in ("L2", "LL") if self.model.l2 else ("LL",):
            is_hit, state, *victim = self.core.caches.get(level, self.ll).use(line)
            if is_pending is None:
                is_pending = self.is_pending("CACHE", line, not is_hit)
                if is_hit and kind in (READ, WRITE, MODIFY) and not state.get("unused"):
                    is_pending = False
                if kind == PREFETCH and not is_hit:
                    state["unused"] = True
            if kind != PREFETCH:
                state["unused"] = False
            route[level] = "MISS" if not is_hit else "MERGE" if is_pending else "HIT"
            for request in REQUESTS[kind]:
                self.count_lookup(f"CACHE.{level}{request}", route[level])
            self.count(f"CACHE.{level}.REFILL", not is_hit)
            if level == "LL":
                route |= self.snoop(kind, line, is_hit)
                self.evict("LL", *victim)
            elif is_hit:
                if kind in (WRITE, MODIFY):
                    self.snoop(kind, line, self.ll.get(line) is not None)
                return route
            else:
                from_l2 = victim
        if self.model.l2:
            self.evict("L2", *from_l2)
        return route

    def evict(self, level, line, state):
        if state.get("unused"):
            self.count(f"CACHE.{level}.PREF.UNUSED")
        if state.get("dirty"):
            self.write_back(level, line)

    def write_back(self, level, line):
        self.count(f"CACHE.{level}.WB")
        if level != "LL":
            below = "L2" if level == "L1D" and self.model.l2 else "LL"
            _, state, *victim = self.core.caches.get(below, self.ll).use(line)
            state.update(dirty=True, unused=False, writer=self.core)
            self.evict(below, *victim)

    def prefetch_after(self, line):
        prefetcher, lines_in_page = self.model.prefetcher, PAGE // self.model.line_bytes
        page = line // lines_in_page
        before = self.core.streams.get(scatter(page, 8))
        is_known = before and before["line"] // lines_in_page == page
        stride = line - before["line"] if is_known else 0
        stream = {"line": line, "stride": stride, "step": None}
        self.core.streams[scatter(page, 8)] = stream
        if stride and stride == before["stride"]:
            step = stride
        elif stride and {stride, before["stride"]} in ({1, 2}, {-1, -2}):
            step = 1 if stride > 0 else -1
        else:
            return
        ahead = [line + n * step for n in range(1, prefetcher.distance + 1)]
        stream.update(step=step, frontier=line)
        if step == before["step"] and (before["frontier"] - line) * step > 0:
            stream["frontier"] = before["frontier"]
            ahead = [each for each in ahead if (each - stream["frontier"]) * step > 0]
        for each in [n for n in ahead if n // lines_in_page == page][: prefetcher.degree]:
            self.count(f"CACHE.{self.model.prefetch_level}.OPREF")
            self.request(PREFETCH, each)
            stream["frontier"] = each

    # Coherence.

    def count_snoop(self, holder, level, result):
        for side, core in ((".LOCAL", self.core), (".REMOTE", holder)):
            for name in (f"CACHE.{level}.SNOOP", f"CACHE.{level}.SNOOP{side}"):
                self.count(f"{name}.ACCESS", core=core)
                self.count(f"{name}.{result}", core=core)
        if result == "HITM":
            self.count("CACHE.SNOOP.LOCAL_REQ_REMOTE_HITM.SPEC")
            self.count("CACHE.SNOOP.REMOTE_REQ_LOCAL_HITM", core=holder)

    def snoop(self, kind, line, was_in_ll):
        writes, in_ll = kind in (WRITE, MODIFY), self.ll.get(line)
        holders = [c for c in self.cores.values() if c is not self.core and c.holds(line)]
        writer = None
        if in_ll and in_ll.get("writer") is not self.core:
            writer = in_ll.pop("writer", None)
        if writer and not holders:
            self.count_snoop(writer, "LL", "HITM")
        if len(holders) > 1 and not writes:
            return {}
        modified = None
        for holder in holders:
            states = holder.states(line)
            modified = next((lv for lv, s in states.items() if s and s.get("dirty")), None)
            for level, state in states.items():
                found = "MISS" if state is None else "HIT"
                self.count_snoop(holder, level, "HITM" if level == modified else found)
                if state is not None and writes and level == "L1I":
                    state["stale"] = True
                elif state is not None and writes:
                    del holder.caches[level].set_of(line)[line]
                elif state is not None:
                    state["dirty"] = False
            found = "HIT" if was_in_ll else "MISS"
            self.count_snoop(holder, "LL", "HITM" if holder is writer and not modified else found)
            if modified and not writes:
                in_ll["dirty"] = True
            if writes or (modified and kind == READ):
                threads = self.core.thread, holder.thread
                self.transfers.append((*threads, *self.place, self.address, modified))
        if len(holders) != 1:
            return {}
        return {"from": "REMOTE.HITM" if modified else "REMOTE.CACHE"}
