"""Generators that exercise the importer. Each output is compared with Halide's own."""

import halide as hl

x, y, c, k = hl.vars("x y c k")
TYPES = [hl.UInt(8), hl.Int(8), hl.UInt(16), hl.Int(16), hl.UInt(32)]


def stacked(values, wide):
    return hl.mux(k, [hl.cast(wide, v) for v in values])


def integer_cases(t, p, q):
    """Halide defines each of these for all values of a type that wraps."""
    a, b = hl.cast(t, p), hl.cast(t, q)
    unsigned, n = t.with_code(hl.TypeCode.UInt), hl.cast(t, q & 7)
    return [
        *(a + b, a - b, a * b, a / b, a % b, a / 7, a % 5, 100 - a, 0 - a, ~a),
        *(a & b, a | b, a ^ b, a << n, a >> n, hl.cast(t, 1) << n),
        *(hl.abs(a) / 2, hl.absd(a, b), hl.min(a, b), hl.clamp(a, 5, 3), hl.clamp(a, b, 90)),
        *(hl.popcount(a), hl.count_leading_zeros(a | 1), hl.count_trailing_zeros(a | 64)),
        *(hl.div_round_to_zero(a, n + 1), hl.mod_round_to_zero(a, n + 1)),
        *(hl.saturating_cast(u, a) for u in TYPES[:2]),
        hl.lerp(a, b, hl.cast(unsigned, p >> 3)),
        hl.lerp(a, b, hl.u8(p >> 5)),
        hl.lerp(a, b, hl.u32(p) * 40503),
        hl.cast(hl.Bool(), a),
        hl.select(a < b, 1, a == b, 2, 3) * hl.cast(t, 100),
        hl.select(a > b, hl.cast(t, 100), hl.cast(t, 7)) * 3,
        hl.mux(hl.i32(n) - 2, [a, b, hl.cast(t, 9)]),
        hl.reinterpret(unsigned, a) + hl.cast(t, 100) * hl.cast(t, 3),
        (a > b) ^ (a > 9) | ~(b < 3),
        hl.max(a > b, a > 9),
    ]


@hl.generator(name="integers")
class Integers:
    p = hl.InputBuffer(hl.UInt(32), 1)
    q = hl.InputBuffer(hl.UInt(32), 1)
    out = hl.OutputBuffer(hl.Int(64), 2)

    def generate(self):
        cases = [v for t in TYPES for v in integer_cases(t, self.p[x], self.q[x])]
        self.out[x, k] = stacked(cases, hl.Int(64))
        self.out.set_estimates([(0, 3000), (0, len(cases))])


@hl.generator(name="floats")
class Floats:
    p = hl.InputBuffer(hl.Float(32), 1)
    gain = hl.InputScalar(hl.Float(32))
    out = hl.OutputBuffer(hl.Float(64), 2)
    exact = hl.OutputBuffer(hl.Float(64), 2)

    def generate(self):
        a, b = self.p[x], self.p[x + 1]
        half = hl.cast(hl.Float(16), a * 4000)
        functions = [hl.sqrt, hl.exp, hl.sin, hl.tanh, hl.erf, hl.asinh, hl.fast_exp, hl.fast_sin]
        near = [f(a) for f in functions] + [hl.log(a + 1), hl.fast_log(a + 1), hl.pow(a, b)]
        near += [
            hl.atan2(a, b),
            hl.lerp(a, b, hl.u8(b * 255)),
            hl.fast_pow(a, self.gain),
            a % 0.375,
        ]
        self.out[x, k] = stacked(near, hl.Float(64))
        exact = [
            half + hl.cast(hl.Float(16), 1),
            hl.round(a * 8),
            hl.floor(a * 8 - 4),
            hl.i32(a * 100 - 50),
            hl.f64(hl.f32(0.1)),
            hl.strict_float(a + 1e7 - 1e7),
            hl.lerp(hl.u8(10), hl.u8(200), hl.floor(a * 4) / 4),
            hl.random_int(),
            hl.random_float(),
        ]
        self.exact[x, k] = stacked(exact, hl.Float(64))
        self.out.set_estimates([(0, 500), (0, len(near))])
        self.exact.set_estimates([(0, 500), (0, len(exact))])


@hl.generator(name="edges")
class Edges:
    src = hl.InputBuffer(hl.UInt(8), 2)
    out = hl.OutputBuffer(hl.UInt(8), 3)

    def generate(self):
        conditions = hl.BoundaryConditions
        doubled = hl.Func("doubled")
        doubled[x, y] = self.src[x, y] * 2
        padded = [
            conditions.repeat_edge(self.src),
            conditions.repeat_image(self.src),
            conditions.mirror_image(doubled, [(1, 5), (0, self.src.height())]),
            conditions.mirror_interior(self.src),
            conditions.constant_exterior(self.src, 9),
            conditions.repeat_edge(
                conditions.repeat_image(self.src), [(hl.Expr(), hl.Expr()), (2, 3)]
            ),
        ]
        self.out[x, y, k] = hl.mux(k, [f[x - 20, y - 20] for f in padded])


@hl.generator(name="reductions")
class Reductions:
    src = hl.InputBuffer(hl.UInt(8), 2)
    radius = hl.InputScalar(hl.Int(32))
    out = hl.OutputBuffer(hl.Int(32), 2)
    best = hl.OutputBuffer([hl.Int(32), hl.UInt(8)], 1)

    def generate(self):
        padded = hl.BoundaryConditions.repeat_edge(self.src)
        disc = hl.RDom([(-self.radius, 2 * self.radius + 1)] * 2, "disc")
        disc.where(disc.x * disc.x + disc.y * disc.y <= self.radius * self.radius)
        r, s, bins = hl.RDom([(0, 5)], "r"), hl.RDom([(2, 3)], "s"), hl.RDom([(1, 255)], "bins")
        every = hl.RDom([(0, self.src.width()), (0, self.src.height())])
        counts, below = hl.funcs("counts below")
        counts[x] = 0
        counts[hl.i32(self.src[every.x, every.y])] += 1
        below[x] = counts[0]
        below[bins.x] = below[bins.x - 1] + counts[bins.x]
        cases = [
            hl.sum(hl.i32(padded[x + disc.x, disc.y])),
            hl.product(padded[x, r] | 1),
            hl.maximum(r, hl.minimum(s, padded[x + s, r])),
            hl.argmin(padded[x, r])[0],
            hl.argmax(padded[x, s] / 250)[0],  # With no winner, this is 0 and not 2.
            below[hl.i32(padded[x, 0])],
        ]
        self.out[x, k] = stacked(cases, hl.Int(32))
        self.best[x] = hl.argmax(padded[x, r])


@hl.generator(name="in_place")
class InPlace:
    src = hl.InputBuffer(hl.Int(16), 1)
    total = hl.OutputBuffer(hl.Int(16), 1)
    marks = hl.OutputBuffer(hl.Int(16), 1)

    def generate(self):
        self.total[x] = hl.undef(hl.Int(16))
        self.total[x] += self.src[x]
        self.marks[x] = hl.select(self.src[x] > 0, self.src[x], hl.undef(hl.Int(16)))


@hl.generator(name="declared")
class Declared:
    """Its arguments have every kind of constraint, and names that Weft has taken."""

    template = hl.InputBuffer(hl.UInt(8), 3)
    over = hl.InputBuffer(hl.Float(32), 1)
    min = hl.InputScalar(hl.Int(32))
    out = hl.OutputBuffer(hl.UInt(8), 3)

    def generate(self):
        src, out = self.template, self.out.output_buffer()
        table = hl.Buffer(hl.Int(16), [3, 2], "taps")
        table.set_min([0, 4])
        for i in range(6):
            table[i % 3, 4 + i // 3] = 100 * i - 7
        select = hl.Func("select")
        select[x, y, c] = src[x, y, c] + hl.u8(table[c, 4 + y % 2] + self.min)
        self.out[x, y, c] = select[x, y, c] + hl.u8(self.over[self.over.dim(0).min()] > 0.5)
        src.dim(0).set_stride(3).dim(2).set_stride(1).set_bounds(0, 3)
        src.dim(1).set_bounds(out.dim(1).min(), out.dim(1).extent())
        self.over.dim(0).set_extent(self.min)
        out.dim(1).set_min(src.dim(1).min())  # Which is declared in terms of this one.
        self.over.set_host_alignment(32)
        out.dim(0).set_min(out.dim(0).min() / 4 * 4).set_extent(out.dim(0).extent() / 8 * 8)
        self.out.bound(c, 0, 3)
        self.out.set_estimates([(4, 64), (0, 10), (0, 3)])
        self.min.set_range(1, 9)
        self.min.set_estimate(4)
        self.add_requirement(self.min != 7, "not", self.min)


@hl.generator(name="scheduled")
class Scheduled:
    width = hl.GeneratorParam(3)
    src = hl.InputBuffer(hl.UInt(16), 2)
    out = hl.OutputBuffer(hl.UInt(16), 2)

    def generate(self):
        xi, yi, yo = hl.vars("xi yi yo")
        scaled, rows, columns = hl.funcs("scaled rows columns")
        r = hl.RDom([(0, self.width)], "r")
        scaled[x, y] = hl.BoundaryConditions.repeat_edge(self.src)[x, y] / 4
        rows[x, y] = scaled[x, y] + scaled[x + 1, y]
        columns[x, y] = hl.u16(0)
        columns[x, y] += rows[x, y + r]
        self.out[x, y] = columns[x, y] + scaled[x, y]
        self.out.set_estimates([(0, 128), (0, 64)])
        self.src.set_estimates([(0, 128), (0, 64)])
        if self.using_autoscheduler():
            return
        if self.target().has_gpu_feature():
            self.out.gpu_tile(x, y, xi, yi, 16, 8)
            rows.compute_at(self.out, x).gpu_threads(x, y)
            return
        self.out.split(y, yo, yi, 8).parallel(yo).vectorize(x, 8)
        self.out.specialize(self.src.width() > 99).unroll(yi)
        columns.update(0).unroll(r)
        rows.store_at(self.out, yo).compute_at(self.out, yi).vectorize(x, 8).fold_storage(y, 1024)
        scaled.compute_root().async_()
        scaled.clone_in(rows).compute_at(rows, y).vectorize(x, 16)
        self.src.in_().compute_root().unroll(hl._0, 2)


@hl.generator(name="corners")
class Corners:
    src = hl.InputBuffer(hl.UInt(8), 1)
    out = hl.OutputBuffer(hl.Int(32), 2)

    def generate(self):
        r, s = hl.RDom([(0, 12)], "r"), hl.RDom([(0, 3)], "r")
        factored, diagonal, inner = hl.funcs("factored diagonal sum")
        factored[x] = 0
        factored[x] += self.src[x + r.x]
        outer, lane = hl.RVar("outer"), hl.RVar("lane")
        factored.update(0).split(r.x, outer, lane, 5).rfactor(lane, y).compute_root()
        diagonal[x, y] = self.src[x] + y
        diagonal[y, y] = diagonal[0, y] * 2

        def weight(i):
            return hl.i32(self.src[i * 3 + 1]) * self.src[i * 2 + 5]

        inner[x] = 0
        inner[x] += weight(r.x) * weight(r.x) + x * r.x
        huge = hl.saturating_cast(hl.Float(16), hl.f32(self.src[x]) * 1024.0)
        cases = [factored[x], diagonal[x, 3], inner[hl.sum(weight(s.x)) % 9], huge > 65504.0]
        self.out[x, k] = stacked(cases, hl.Int(32))
        if self.target().has_gpu_feature():
            raise ValueError("not for a GPU")


@hl.generator(name="by_target")
class ByTarget:
    out = hl.OutputBuffer(hl.Int(32), 0)

    def generate(self):
        value = hl.Expr(7 if self.target().has_gpu_feature() else 8)
        self.out[()] = hl.print(value, "is", 1, "of two")


@hl.generator(name="columns")
class Columns:
    out = hl.OutputBuffer(hl.Int(32), 2)

    def generate(self):
        ramp, turned = hl.funcs("ramp turned")
        ramp[x, y] = x + y
        ramp.compute_root().reorder_storage(y, x)
        turned.define_extern("turn", [ramp], hl.Int(32), [x, y])
        self.out[x, y] = turned[x, y]


@hl.generator(name="trained")
class Trained:
    src = hl.InputBuffer(hl.Float(32), 2)
    gain = hl.InputScalar(hl.Float(32))
    taps = hl.InputBuffer(hl.Float(32), 1)
    smooth = hl.OutputBuffer(hl.Float(32), 2)
    energy = hl.OutputBuffer(hl.Float(32), 2)

    def generate(self):
        r, padded = hl.RDom([(0, 3)]), hl.BoundaryConditions.repeat_edge(self.src)
        self.smooth[x, y] = hl.tanh(self.gain * hl.sum(padded[x + r.x - 1, y] * self.taps[r.x]))
        self.energy[x, y] = self.taps[x] * self.taps[y]


@hl.generator(name="refused")
class Refused:
    src = hl.InputBuffer(hl.Int(32), 1)
    out = hl.OutputBuffer(hl.Int(32), 1)

    def generate(self):
        holes = hl.Func("holes")
        holes[x] = hl.select(self.src[x] > 0, 1, hl.undef(hl.Int(32)))
        self.out[x] = holes[x] + 1


if __name__ == "__main__":
    hl.main()
