"""Programs that grow in one way each, as programs that other programs write do."""

HEAD = "pipeline p(src: f32[x, y], key: i32[x, y], k: i32) -> (dst: f32[x, y]) {\n"


def pipeline(*lines):
    return HEAD + "".join(f"  {line}\n" for line in lines) + "}\n"


def weight(i):
    return f"{1 + (i * 37 % 1009) / 1024}"


def written_sum(n):
    terms = (f"src(x + {i % 97}, y + {i // 97}) * {weight(i)}" for i in range(n))
    return pipeline("dst(x, y) = " + " + ".join(terms))


def integer_sum(n):
    terms = (f"key(x + {i % 97}, y + {i // 97}) * {i % 251 + 2}" for i in range(n))
    return pipeline("dst(x, y) = f32(" + " + ".join(terms) + ")")


def padded_sum(n):
    terms = (f"padded(x + {i % 31}, y + {i // 31}) * {weight(i)}" for i in range(n))
    return pipeline("padded = repeat_edge(src)", "dst(x, y) = " + " + ".join(terms))


def polynomial(n):
    steps = (f"f{i + 1}(x, y) = f{i}(x, y) * src(x, y) + {weight(i)}" for i in range(n))
    return pipeline("f0(x, y) = 0.5", *steps, f"dst(x, y) = f{n}(x, y)")


def select_by_data(n):
    arms = (f"key(x, y) == {3 * i}, src(x + {i % 7}, y) * {weight(i)}" for i in range(n))
    return pipeline("dst(x, y) = select(" + ", ".join(arms) + ", 0.0)")


def select_by_coordinate(n):
    arms = (f"x < {3 * i}, src(x + {i % 7}, y) * {weight(i)}" for i in range(n))
    return pipeline("dst(x, y) = select(" + ", ".join(arms) + ", 0.0)")


def select_by_scalar(n):
    arms = (f"k == {i}, src(x + {i % 7}, y) * {weight(i)}" for i in range(n))
    return pipeline("dst(x, y) = select(" + ", ".join(arms) + ", 0.0)")


def mux(n):
    arms = (f"src(x + {i % 7}, y) * {weight(i)}" for i in range(n))
    return pipeline("dst(x, y) = mux(key(x, y), " + ", ".join(arms) + ")")


def chain(n, schedule=()):
    steps = (
        f"f{i + 1}(x, y) = (f{i}(x, y) + f{i}(x + {i % 2}, y + {1 - i % 2})) * {weight(i)}"
        for i in range(n)
    )
    return pipeline("f0(x, y) = src(x, y)", *steps, f"dst(x, y) = f{n}(x, y)", *schedule)


def scheduled_chain(n):
    cpu = (f"f{i + 1}.compute_root().vectorize(x, 8)" for i in range(n))
    gpu = (f"f{i + 1}.compute_root().gpu_tile(x, y, xi, yi, 32, 8)" for i in range(n))
    return chain(n, ["schedule cpu {", *cpu, "}", "schedule gpu {", *gpu, "}"])


def padded_chain(n):
    lines = ["f0 = repeat_edge(src)"]
    for i in range(n):
        lines.append(f"g{i}(x, y) = f{i}(x - 1, y) + f{i}(x + 1, y + {i % 3 - 1}) * {weight(i)}")
        lines.append(f"f{i + 1} = repeat_edge(g{i}, src.x, src.y)")
    return pipeline(*lines, f"dst(x, y) = f{n}(x, y)")


def updates(n):
    steps = (f"dst(x, y) = dst(x, y) * {weight(i)} + src(x + {i % 7}, y)" for i in range(n))
    return pipeline("dst(x, y) = 0.0", *steps)


def rows(n):
    steps = (f"dst(x, {i + 1}) = dst(x, {i}) * {weight(i)} + src(x, {i})" for i in range(n))
    return pipeline("dst(x, y) = 0.0", *steps)


def reductions(n):
    terms = (f"sum(src(x + r, y + {i}) over r in 0..k) * {weight(i)}" for i in range(n))
    return pipeline("dst(x, y) = " + " + ".join(terms))


def fan_in(n):
    parts = (f"f{i}(x, y) = sqrt(src(x, y + {i % 5}) + {weight(i)})" for i in range(n))
    terms = (f"f{i}(x - 1, y) * f{i}(x + 1, y)" for i in range(n))
    return pipeline(*parts, "dst(x, y) = " + " + ".join(terms))


def arguments(n):
    inputs = ", ".join(f"a{i}: f32[x, y]" for i in range(n))
    outputs = ", ".join(f"b{i}: f32[x, y]" for i in range(n))
    lines = "".join(f"  b{i}(x, y) = a{i}(x, y) + a{(i + 1) % n}(x + 1, y)\n" for i in range(n))
    return f"pipeline p({inputs}) -> ({outputs}) {{\n{lines}}}\n"


SHAPES = {
    shape.__name__: shape
    for shape in (
        *(written_sum, integer_sum, padded_sum, polynomial),
        *(select_by_data, select_by_coordinate, select_by_scalar, mux),
        *(chain, scheduled_chain, padded_chain, updates, rows, reductions, fan_in, arguments),
    )
}
