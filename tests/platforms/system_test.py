"""Links Weft's archives and objects for one system, and runs the runtime's tests there. Prints TAP.

usage: system_test.py WEFT SYSTEM
"""

import re
import sys
from functools import cache
from pathlib import Path

import tap
from platforms.systems import HERE, SYSTEMS, Android, Apple, MinGW, Musl, Windows

WEFT = Path(sys.argv[1]).resolve()
SYSTEM = SYSTEMS[sys.argv[2]]
TESTS = HERE.parent
HARNESS = [TESTS / "runtime/harness.c", TESTS / "runtime/chain.c"]
ON_WINDOWS = isinstance(SYSTEM, Windows)


def only(condition):
    if not condition:
        raise tap.Skip("not for this system")


def weft(*words, features="", kind="static_library"):
    """The archive or the object that the command writes."""
    folder = SYSTEM.folder / f"out{len(list(SYSTEM.folder.glob('out*')))}"
    tap.run(
        WEFT, *words, "-o", folder, "-e", f"{kind},c_header", f"target={SYSTEM.platform}{features}"
    )
    (output,) = folder.glob("*" + (SYSTEM.object if kind == "object" else SYSTEM.archive))
    return output


@cache
def runtime(kind="static_library"):
    return weft("-r", "weft", kind=kind)


@cache
def two_pipelines(features="", kind="static_library"):
    sources = [TESTS / f"runtime/programs/{name}.weft" for name in ("pairs", "halves")]
    return [weft(source, features=f"-user_context{features}", kind=kind) for source in sources]


def pipelines(source, names, api):
    features = f"{'-vulkan' * (api == 'vulkan')}-user_context-no_runtime"
    return [weft(TESTS / source, "-g", name, features=features) for name in names.split()]


def run_cases(program, **variables):
    """Runs one of the runtime's test programs, of whose cases some must pass and none fail."""
    said = SYSTEM.run(program, **variables)
    passed, skipped = (len(re.findall(p, said, re.M)) for p in (r"^ok .*\w\r?$", "# SKIP"))
    print(f"# {program.stem}: {passed - skipped} passed, {skipped} skipped")
    assert passed > skipped and "Validation" not in said, said


@cache
def has_lavapipe():
    return "this device tests Vulkan code" in tap.finish(WEFT, "doctor").stdout


def on_vulkan():
    """The variables that turn validation on."""
    only(SYSTEM.has_vulkan)
    if not has_lavapipe():
        raise tap.Skip("no Vulkan device")
    return {"VK_INSTANCE_LAYERS": "VK_LAYER_KHRONOS_validation"}


# ---- Linking


def test_the_archive_has_its_platforms_format():
    archive = two_pipelines()[0]
    members = archive.read_bytes().removeprefix(b"!<arch>\n")
    size = int(members[48:58])
    second_name = members[60 + size + size % 2 :][:16].strip()
    if isinstance(SYSTEM, Apple):
        assert members.startswith(b"#1/12 ") and members[60:].startswith(b"__.SYMDEF\0")
    else:
        assert members.startswith(b"/ ") and second_name == (b"/" if ON_WINDOWS else b"//")
    formats = set(re.findall("file format (.*)", tap.run("llvm-objdump-19", "-a", archive)))
    expected = "coff" if ON_WINDOWS else "mach-o" if isinstance(SYSTEM, Apple) else "elf64"
    assert len(formats) == 1 and formats.pop().startswith(expected)
    # LLVM's own archiver finds the same symbols in the same members.
    again = SYSTEM.folder / f"again{SYSTEM.archive}"
    tap.run("llvm-ar-19", "qLs", again, archive)
    indexes = [tap.run("llvm-nm-19", "--print-armap", a).split("\n\n")[0] for a in (archive, again)]
    ours, theirs = ({s for s in index.splitlines() if ".weak." not in s} for index in indexes)
    assert len(ours) > 100 and ours <= theirs, ours - theirs


def run_hooks(libraries, *flags):
    # Debian's libgcc cannot unwind without glibc. Android's test walks the same tables.
    flags += ("-DNO_UNWINDER",) * isinstance(SYSTEM, Musl)
    SYSTEM.run(SYSTEM.build_natively("hooks", HERE / "programs/hooks.c", libraries, *flags))


def test_hooks_of_two_archives():
    run_hooks(two_pipelines(), "-DREPLACE")
    run_hooks(two_pipelines(), "-DCALLS_HOOKS")


def test_hooks_of_two_objects():
    objects = two_pipelines(kind="object")
    run_hooks(objects, "-DREPLACE")
    run_hooks(objects, *["-DCALLS_HOOKS"] * (not isinstance(SYSTEM, MinGW)))
    run_hooks([objects[0], two_pipelines()[1]], "-DREPLACE")


def test_one_runtime_for_several_pipelines():
    for kind in ("static_library", "object"):
        run_hooks([*two_pipelines("-no_runtime"), runtime(kind)])


def test_scalars_and_large_frames():
    source = HERE / "programs/convention"
    archive = weft(source.with_suffix(".weft"))
    SYSTEM.run(SYSTEM.build_natively("convention", source.with_suffix(".c"), [archive]))
    # No guard page can be jumped: the frame is touched by a call, or else by a loop, page by page.
    tap.run(WEFT, source.with_suffix(".weft"), "-e", "assembly", f"target={SYSTEM.platform}")
    probe = r"callq\tweft_probe_stack|\$4096, %rsp\n.*\(%rsp\)|sp, #1, lsl #12\n.*\n.*\n.*\[sp\]"
    assert re.search(probe, Path("convention.s").read_text())


def test_cxx_names():
    Path("all.weft").write_text(
        "pipeline all(a: i64, b: u64, c: bool, d: i8, e: u16, f: f32, g: f64, h: pointer, i: i64,"
        " j: bool, k: u8[x], l: i32, m: u32, n: i16, o: u8) -> (dst: u8[x]) { dst(x) = k(x) }"
    )
    features = "-c_plus_plus_name_mangling-user_context"
    # With two targets there is also NAME_target.
    archive = weft(
        "all.weft", "-f", "a::all::all", features=f"{features}-debug,{SYSTEM.platform}{features}"
    )
    Path("caller.cpp").write_text(
        '#include "all.h"\nusing namespace a::all;\n'
        "void *functions[] = {(void *)a::all::all, (void *)all_argv, (void *)all_metadata,"
        " (void *)all_target};"
    )
    wanted = tap.run(
        "llvm-nm-19", "-ju", SYSTEM.compile_natively("caller.cpp", f"-I{archive.parent}")
    ).split()
    defined = tap.run("llvm-nm-19", "-jg", "--defined-only", archive).split()
    assert len(wanted) == 4 and set(wanted) <= set(defined), (wanted, defined[:40])


def test_a_shared_library():
    """On Android and Apple's systems, it links only if all its imports are documented."""
    library = SYSTEM.folder / f"halves{SYSTEM.library}"
    symbols = ["pairs", "halves", "weft_doctor", "halide_vulkan_device_interface"]
    SYSTEM.link_library(library, two_pipelines("-vulkan", "object"), symbols)
    SYSTEM.link_library(library, two_pipelines("-vulkan"), symbols)
    if isinstance(SYSTEM, Android):
        segments = re.findall(r"LOAD .* (0x\w+)$", tap.run("llvm-readelf-19", "-l", library), re.M)
        assert set(segments) == {"0x4000"}
    if isinstance(SYSTEM, Apple):
        said = tap.run("llvm-objdump-19", "--macho", "--unwind-info", library)
        assert said.count("function offset") > 50


def test_a_dll_is_freed():
    only(ON_WINDOWS)
    library = SYSTEM.folder / "halves.dll"
    SYSTEM.link_library(library, two_pipelines()[1:], ["halves", "halide_shutdown_thread_pool"])
    SYSTEM.run(
        SYSTEM.build("unload", [HERE / "programs/unload.c"], []), library.name, HL_NUM_THREADS="4"
    )


# ---- The runtime's own tests


def test_checks_overlaps_and_threads():
    for name in ("checks", "overlap", "threads"):
        run_cases(SYSTEM.build(name, [TESTS / f"runtime/{name}_test.c", *HARNESS], [runtime()]))


def test_memory():
    only(not isinstance(SYSTEM, Apple) and not SYSTEM.platform.startswith("arm"))
    has_containers = isinstance(SYSTEM, Musl)
    wrapped = ["weft_nanoseconds"] + ["fopen", "sched_getaffinity"] * has_containers
    memory = SYSTEM.compile(
        TESTS / "runtime/memory_test.c", *["-DWITHOUT_CONTAINERS"] * (not has_containers)
    )
    flags = [f"-Wl,--wrap={name}" for name in wrapped]
    run_cases(SYSTEM.build("memory", HARNESS, [runtime()], objects=[memory], flags=flags))


def run_callers(api, **variables):
    features = "-vulkan" * (api == "vulkan")
    static = {"flags": ["-static"]} if isinstance(SYSTEM, Musl) else {}
    callers = SYSTEM.build(
        "callers", [TESTS / "runtime/programs/callers.c"], two_pipelines(features), **static
    )
    uses = [["threads", 16], ["errors"]] + [["staging"]] * bool(features)
    for words in uses + [["forks", 3]] * (not SYSTEM.runner and not features):
        assert "Validation" not in SYSTEM.run(callers, *words, HL_NUM_THREADS="4", **variables)
    if not features:
        # Wine's heap grows at each thread's first allocation, which would look like a leak.
        SYSTEM.run(callers, "repeat", 20000, HL_NUM_THREADS="1")

    reports = "formats points blocks sums required choosy lookup"
    for name, sources, libraries in [
        ("reports", ["runtime/reports_test.c"], pipelines("runtime/reports.weft", reports, api)),
        (
            "repeat",
            ["runtime/repeat_test.c"],
            pipelines("../examples/recipes/poisson.weft", "poisson", api),
        ),
        (
            "externs",
            ["externs/callers_test.c", "externs/stages.c"],
            pipelines("externs/callers.weft", "on_host on_device sorted pointers", api),
        ),
    ]:
        objects = [SYSTEM.compile(TESTS / source, f'-DAPI="{api}"') for source in sources]
        options = {"externs": EXTERNS} if isinstance(SYSTEM, Apple) else {}
        run_cases(
            SYSTEM.build(name, HARNESS, [*libraries, runtime()], objects=objects, **options),
            **variables,
        )


EXTERNS = ("copy", "device_copy", "sort_fours", "look_up")


def test_callers():
    run_callers("cpu")


def test_callers_on_vulkan():
    run_callers("vulkan", **on_vulkan())


def test_vulkan_hooks_and_buffers():
    variables = on_vulkan()
    features = "-vulkan-user_context-no_runtime"
    fan = TESTS / "vulkan/fan.weft"
    fans = [
        weft(fan, features=features),
        weft(fan, "-f", "checked_fan", "checked=true", features=f"{features}-profile"),
    ]
    for name in ("hook", "wrap"):
        sources = [TESTS / f"vulkan/{name}_test.c", TESTS / "vulkan/caller.c"]
        objects = [SYSTEM.compile(source, "-idirafter", "/usr/include") for source in sources]
        flags = ["-lvulkan"]
        if ON_WINDOWS:
            functions = re.findall(r"^vk\w+", tap.run("llvm-nm-19", "-ju", *objects), re.M)
            flags = [str(SYSTEM.import_library("vulkan-1", sorted(set(functions))))]
        run_cases(
            SYSTEM.build(name, HARNESS[:1], [*fans, runtime()], objects=objects, flags=flags),
            **variables,
        )


def test_cuda_on_a_stand_in():
    only(ON_WINDOWS or isinstance(SYSTEM, Musl))
    source = TESTS / "runtime/stand_in_cuda.c"
    if ON_WINDOWS:
        driver = SYSTEM.folder / "nvcuda.dll"
        command = [*SYSTEMS["mingw"].cc(), "-shared", "-static-libgcc", source, "-lpthread"]
    else:
        driver = SYSTEM.folder / "libcuda.so.1"
        command = [*SYSTEM.cc(), "-shared", "-fPIC", source]
    tap.run(*command, f"-I{tap.ROOT}", "-D_GNU_SOURCE", "-o", driver)
    program = SYSTEM.build("cuda", [TESTS / "runtime/cuda_test.c", *HARNESS], [runtime()])
    run_cases(program, CUDA_STAND_IN=driver.name, LD_LIBRARY_PATH=str(SYSTEM.folder))


try:
    with SYSTEM.started():
        tap.main(globals())
except tap.Skip as reason:
    print(f"1..0 # SKIP {reason}")
