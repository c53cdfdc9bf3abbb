"""Uses `weft` as a build would: compiles, links with cc, and runs. Reports in TAP."""

import os
import platform
import re
import resource
import shutil
import sys
from pathlib import Path

import tap
from tap import Skip, run

WEFT = str(Path(sys.argv[1]).resolve())
BASELINE = "x86-64-linux" if platform.machine() == "x86_64" else "arm-64-linux"

SOURCE = """
option step = 1
pipeline ramp(src: i32[x ~ 40], gain: i16 ~ 3, flip: bool) -> (dst: i32[x ~ 40]) {
  scaled(x) = src(x) * gain
  dst(x) = select(flip, -scaled(x), scaled(x)) + step
  schedule cpu {
    scaled.compute_root().vectorize(x, 8)
    dst.vectorize(x, 8).parallel(x)
  }
  schedule gpu { dst.gpu_tile(x, xi, 32) }
}
"""

CALLER = """
#include "ramp.h"
#include "weft_runtime.h"
#include <assert.h>
#include <stdio.h>
#include <string.h>
int main(void) {
  int32_t extent = 37;
  halide_buffer_t *src = weft_buffer_new(halide_type_int, 32, 1, &extent);
  halide_buffer_t *dst = weft_buffer_new(halide_type_int, 32, 1, &extent);
  for (int i = 0; i < extent; i++) ((int32_t *)weft_buffer_write(src))[i] = i;
  %s
  printf("%%d\\n", ((const int32_t *)weft_buffer_read(dst))[36]);
  weft_buffer_free(src);
  weft_buffer_free(dst);
}
"""
CALL = "assert(!ramp(src, -3, true, dst));"
ANSWER = "109\n"


def weft(*arguments, **options):
    return run(WEFT, *arguments, **options)


def link(*files, body=CALL, compiler=("cc",)):
    Path("main.c").write_text(CALLER % body)
    flags = ["-Wall", "-Werror", "-Wl,--fatal-warnings", "-lpthread", "-ldl"]
    run(*compiler, "main.c", *files, "-o", "main", *flags)


def call(*files, env=None, **options):
    link(*files, **options)
    return run("./main", env={**os.environ, **(env or {})})


def contents(folder):
    return {path.name: path.read_bytes() for path in Path(folder).iterdir()}


def test_defaults():
    assert weft("ramp.weft") == ""
    made = {"ramp.a", "ramp.h", "ramp.registration.cpp", "weft_runtime.h"}
    assert set(contents(".")) == {"ramp.weft", *made}
    assert call("ramp.a") == ANSWER
    assert call("-xnone", "ramp.a", compiler=("c++", "-xc++")) == ANSWER
    run("cc", "-shared", "-o", "ramp.so", "-Wl,-u,ramp,--no-undefined,-z,text", "ramp.a")
    assert call("./ramp.so", "ramp.a") == ANSWER


def test_only_the_interface_is_visible_and_only_the_runtime_is_called():
    for target in ("host", "x86-64-linux", "arm-64-linux", "host-cuda", "host-vulkan"):
        weft("ramp.weft", "-e", "object", f"target={target}-no_runtime")
        for line in run("nm", "-g", "ramp.o").splitlines():
            own = r"T ramp(_argv|_metadata)?|R ramp_measured"
            pattern = rf" ({own}|U ((weft|halide)_\w+|_GLOBAL_OFFSET_TABLE_))$"
            assert re.search(pattern, line), line


def test_members_may_be_mapped_far_apart():
    """The JIT needs this: it has stubs for calls, but cannot stretch an offset to data."""
    reaches_anywhere = "PLT32|CALL26|JUMP26|GOT|X86_64_64|ABS64"
    for system in ("x86-64-linux", "arm-64-linux"):
        weft("ramp.weft", f"target={system}-cuda-profile,{system}-vulkan,{system}")
        members = run("ar", "t", "ramp.a").split()
        assert len(set(members)) == len(members) and "ramp.1.o" in members
        run("ar", "x", "ramp.a")
        for member in members:
            imports = set(run("llvm-nm-19", "-uj", member).split()) - {"_GLOBAL_OFFSET_TABLE_"}
            for line in run("llvm-readelf-19", "-r", member).splitlines():
                assert not imports & set(line.split()) or re.search(reaches_anywhere, line), line


def test_argv_metadata_and_user_context():
    weft("ramp.weft", "step=2", f"target={BASELINE}-user_context")
    body = f"""
      const struct halide_filter_metadata_t *m = ramp_metadata();
      assert(m->version == 1 && m->num_arguments == 5 && !strcmp(m->name, "ramp"));
      assert(!strcmp(m->target, "{BASELINE}-user_context"));
      const struct halide_filter_argument_t *a = m->arguments;
      assert(!strcmp(a[0].name, "__user_context") && a[0].type.code == halide_type_handle);
      assert(a[1].kind == 1 && a[1].dimensions == 1 && *a[1].buffer_estimates[1] == 40);
      assert(a[2].kind == 0 && a[2].type.bits == 16 && a[2].scalar_estimate->u.i16 == 3);
      assert(a[3].type.code == halide_type_uint && a[3].type.bits == 1 && a[4].kind == 2);
      void *context = NULL;
      int16_t gain = 3;
      bool flip = false;
      assert(!ramp(context, src, 0, false, dst));
      assert(!ramp_argv((void *[]){{&context, src, &gain, &flip, dst}}));
    """
    assert call("ramp.a", body=body) == "110\n"


def test_objects_and_a_separate_runtime():
    weft("ramp.weft", "-e", "object,h")
    weft("ramp.weft", "-e", "o", "-f", "second")
    assert call("ramp.o", "second.o") == ANSWER
    weft("ramp.weft", "target=host-no_runtime")
    weft("-r", "runtime", "-e", "static_library,object")
    assert call("ramp.a", "runtime.a") == call("ramp.a", "runtime.o") == ANSWER


def test_a_runtime_as_from_halides_generators():
    flags = ["-r", "rt", "-e", "static_library,h,stmt", "target=host-no_runtime"]
    weft("ramp.weft", "-g", "ramp", "-o", ".", *flags)
    made = {"ramp.a", "ramp.h", "ramp.stmt", "rt.a", "weft_runtime.h"}
    assert set(contents(".")) == {"ramp.weft", *made} and call("ramp.a", "rt.a") == ANSWER
    kinds = "static_library,registration,stmt,cpp"
    for source in [], ["ramp.weft"]:
        weft(*source, "-r", "rt", "-n", "unused", "-o", "out", "-e", kinds)
        assert contents("out") == {"rt.a": Path("rt.a").read_bytes()}
    assert "step=2 has no effect" in weft("-r", "rt", "step=2")
    assert "no source" in weft("-r", "rt", "-g", "ramp", code=2)


def test_listings():
    kinds = "h,assembly,llvm_assembly,bitcode,stmt,schedule,device_code"
    listed = weft("ramp.weft", "-n", "r", "-o", "a/b", "-e", kinds, "-v", "1", "target=host-cuda")
    files = contents("a/b")
    assert sorted(listed.split()) == sorted(f"a/b/{name}" for name in files)
    assert b"@ramp_argv" in files["r.ll"] and files["r.bc"].startswith(b"BC")
    assert b".entry" in files["r.device_code"] and b"gpu_tile" in files["r.schedule"]
    weft("ramp.weft", "-e", "h,assembly")
    weft("-r", "runtime")
    assert call("ramp.s", "runtime.a", compiler=("clang-19",)) == ANSWER


def test_a_printed_schedule_gives_the_same_code():
    weft("ramp.weft", "-o", "first", "-e", "object,schedule", "autoscheduler=weft")
    weft("ramp.weft", "-o", "second", "-e", "object", "--schedule", "first/ramp.schedule")
    weft("ramp.weft", "-o", "written", "-e", "object")
    first, second, written = (contents(f)["ramp.o"] for f in ("first", "second", "written"))
    assert first == second != written


def test_registration():
    weft("ramp.weft", "-e", "static_library,h,registration")
    Path("hook.c").write_text(
        '#include "weft_runtime.h"\n#include <stdio.h>\n'
        "void halide_register_argv_and_metadata(int (*f)(void **),"
        " const struct halide_filter_metadata_t *m, const char *const *e) { puts(m->name); }"
    )
    run("c++", "-Wall", "-Werror", "-c", "ramp.registration.cpp")
    assert call("hook.c", "ramp.registration.o", "ramp.a") == "ramp\n" + ANSWER


def test_outputs_do_not_depend_on_the_folder_or_the_cores():
    flags = ["-e", "static_library,h,object,assembly,stmt", "target=host-cuda,host-vulkan,host"]
    weft("ramp.weft", "-o", "one", *flags)
    Path("else where").mkdir()
    moved = Path(shutil.copy("ramp.weft", "else where")).resolve()
    core = {min(os.sched_getaffinity(0))}
    weft(moved, "-o", "two", *flags, preexec_fn=lambda: os.sched_setaffinity(0, core))
    assert contents("one") == contents("two")


def test_failures_leave_earlier_outputs():
    weft("ramp.weft", "-o", "out")
    before = contents("out")

    def fill_the_disk():
        resource.setrlimit(resource.RLIMIT_FSIZE, (4096, 4096))

    assert "ramp.a" in weft("ramp.weft", "-o", "out", "step=5", code=1, preexec_fn=fill_the_disk)
    assert "directory" in weft("ramp.weft", "-o", "out", "step=5", "--depfile", "out", code=1)
    assert "sources" in weft("ramp.weft", "-o", "out", "--depfile", "ramp.weft", code=1)
    assert "cannot write" in weft("ramp.weft", "-o", "ramp.weft/out", code=1)
    Path("ramp.weft").write_text(SOURCE.replace("* gain", "* gian"))
    assert re.search(r"ramp.weft:4:\d+: error:", weft("ramp.weft", "-o", "out", code=1))
    assert contents("out") == before


def test_wrong_command_lines():
    for arguments, said in [
        ([], "no source"),
        (["rnu", "ramp.weft"], "did you mean 'run'?"),
        (["missing.weft"], "missing.weft"),
        (["ramp.weft", "ramp.weft"], "two source"),
        (["ramp.weft", "-o"], "-o needs a value"),
        (["ramp.weft", "-x"], "-x"),
        (["ramp.weft", "-g", "other"], "other"),
        (["ramp.weft", "-f", "a-b"], "identifier"),
        (["ramp.weft", "-n", "a/b"], "-o"),
        (["ramp.weft", "-e", "c_source"], "`c_source` is not supported"),
        (["ramp.weft", "-e", "h,"], "not an output"),
        (["ramp.weft", "-d", "2"], "0 or 1"),
        (["ramp.weft", "-e", "gradient"], "needs --gradient"),
        (["ramp.weft", "--pass", "forward"], "need --gradient"),
        (["ramp.weft", "--gradient", "all", "--pass", "both"], "forward or backward"),
        (["ramp.weft", "stepp=1"], "stepp"),
        (["ramp.weft", "autoscheduler=best"], "best"),
        (["ramp.weft", "target=host-metal"], "`metal` is not supported"),
        (["ramp.weft", "target=arm-64-linux,x86-64-linux"], "agree"),
        (["ramp.weft", "target=host-user_context,host"], "user_context"),
        (["ramp.weft", "--dump-after", "nothing"], "nothing"),
    ]:
        assert said in weft(*arguments, code=2), arguments
    assert set(contents(".")) == {"ramp.weft"}
    assert "doctor" in weft("--help") and weft("--version").startswith("weft 0")
    assert " ms  llvm" in weft("ramp.weft", "--trace-passes")


def test_any_name_is_safe():
    for name in ("main", "malloc", "class", "sqrtf", "weft_fail", "uint8_t"):
        Path("odd.weft").write_text(
            f"pipeline {name}(int: i32[new], errno: i16, NULL: bool) -> (EOF: i32[this]) {{"
            "  EOF(this) = select(NULL, int(this), 0) * errno }"
        )
        assert f"{name}_pipeline" in weft("odd.weft", "-n", "ramp")
        body = f"assert(!{name}_pipeline(src, 2, true, dst) && {name}_metadata());"
        assert call("ramp.a", body=body) == "72\n"
        run("c++", "-fsyntax-only", "-Wall", "-Werror", "-xc++", "-include", "cstdio", "ramp.h")


def test_the_c_library_keeps_its_names():
    text = "".join(f"#include <{name}.h>\n" for name in ("complex", "math", "strings", "unistd"))
    for name in ("gamma", "y1", "conj", "finite", "drem", "cabsf", "dup2", "ffs", "I"):
        weft("ramp.weft", "-e", "h", "-f", name, "-n", "ramp")
        run("cc", "-Werror", "-fsyntax-only", "-xc", "-", input=text + '#include "ramp.h"')


UNROLLED = """pipeline big(src: f32[x]) -> (dst: f32[x]) {
  dst(x) = exp(sin(src(x)))
  schedule cpu { dst.vectorize(x, %d).unroll(x, %d) }
}"""


def test_code_too_large_for_llvm():
    Path("big.weft").write_text(UNROLLED % (1024, 512))
    assert "the code for 'dst' has more than the limit" in weft("big.weft", code=1)


def test_hundreds_of_loops_without_a_store():
    Path("sums.weft").write_text("""
pipeline sums(src: u8[x, y], k: i32) -> (dst: u8[x, y]) {
  f(x, y) = sum(src(x, y + j) + src(x + j, y + i) over i in 0..k, j in 0..9)
  s[0](x, y) = src(x, y)
  for n in 1..80 { s[n](x, y) = s[n - 1](x, y) + f(x + n, y) }
  dst(x, y) = s[79](x, y) + src(i32(src(0, 0)) % 4, 0)
  schedule cpu { dst.tile(x, y, xi, yi, 32, 32, guard).vectorize(xi, 8).parallel(y) }
}""")

    # Hoisting alone can take LLVM a minute here, and all the rest takes a few seconds.
    def cap():
        resource.setrlimit(resource.RLIMIT_CPU, (30, 30))

    weft("sums.weft", "target=x86-64-linux-avx2", preexec_fn=cap)


def test_five_hundred_stencils_get_a_gpu_schedule():
    if "libasan" in run("ldd", WEFT):
        raise Skip("under AddressSanitizer each piece of an arena takes a block of its own")
    Path("chain.weft").write_text("""
pipeline chain(src: f32[x ~ 1536, y ~ 2560]) -> (dst: f32[x ~ 1536, y ~ 2560]) {
  s[0] = repeat_edge(src)
  for n in 1..501 { s[n](x, y) = sum(s[n - 1](x + i, y + j) over i in -1..2, j in -1..2) / 9 }
  dst(x, y) = s[500](x, y)
}""")
    weft("chain.weft", "target=host-cuda", "-e", "schedule")
    assert "gpu_blocks" in Path("chain.schedule").read_text()


def test_running_out_of_memory_is_an_error():
    if "libasan" in run("ldd", WEFT):
        raise Skip("AddressSanitizer needs the whole address space")

    def cap(mebibytes):
        return lambda: resource.setrlimit(resource.RLIMIT_AS, (mebibytes << 20, mebibytes << 20))

    weft(tap.ROOT / "examples/apps/local_laplacian.weft", preexec_fn=cap(1024))
    Path("big.weft").write_text(UNROLLED % (1, 2048))
    assert "weft: error: out of memory" in weft("big.weft", code=1, preexec_fn=cap(780))


def test_make_rebuilds_when_an_import_changes():
    library = Path("my $parts/#1 twice.weft")
    library.parent.mkdir()
    library.write_text("fn twice(v) = 2 * v")
    Path("ramp.weft").write_text(f'import "{library.name}"' + SOURCE)
    weft("ramp.weft", "-I", library.parent, "-o", "out", "--depfile=ramp.d")
    Path("Makefile").write_text("out/ramp.a:\n\tfalse\ninclude ramp.d\n")
    run("make", "-q")
    later = Path("out/ramp.a").stat().st_mtime + 1
    os.utime(library, (later, later))
    run("make", "-q", code=1)


REPORT = 'const char *why; printf("%s\\n", ramp_target(&why)); printf("%s", why);' + CALL


def test_the_first_target_that_the_cpu_has_is_taken():
    if BASELINE != "x86-64-linux" or not shutil.which("qemu-x86_64"):
        raise Skip("needs x86-64 and qemu-user")
    targets = [BASELINE + suffix for suffix in ("-avx512_skylake", "-avx2", "-sse41", "")]
    weft("ramp.weft", "target=" + ",".join(targets))
    link("ramp.a", body=REPORT)
    for cpu, taken in (("Haswell", 1), ("Nehalem", 2), ("Opteron_G1", 3)):
        said = run("qemu-x86_64", "-cpu", cpu, "./main")
        assert said.startswith(targets[taken] + "\n") and ANSWER in said and targets[0] in said


def test_devices_fall_back_to_the_cpu():
    weft("ramp.weft", f"target={BASELINE}-cuda,{BASELINE}-vulkan,{BASELINE}")
    hidden = {"CUDA_VISIBLE_DEVICES": "-1", "VK_ICD_FILENAMES": "none", "VK_DRIVER_FILES": "none"}
    said = call("ramp.a", body=REPORT, env=hidden)
    assert said.startswith(BASELINE + "\n") and said.endswith(ANSWER), said
    assert "-cuda" in said and "-vulkan" in said


def test_the_metadata_opens_no_driver_and_chooses_nothing():
    targets = f"{BASELINE}-cuda,{BASELINE}-vulkan,{BASELINE}"
    weft("ramp.weft", "-e", "static_library,h,registration", f"target={targets}")
    Path("hook.c").write_text(
        '#include "weft_runtime.h"\n#include <stdio.h>\n'
        "const struct halide_filter_metadata_t *registered;"
        "void halide_register_argv_and_metadata(int (*f)(void **),"
        " const struct halide_filter_metadata_t *m, const char *const *e) { registered = m; }"
        "void *__wrap_dlopen(const char *name, int mode) { puts(name); return NULL; }"
    )
    run("c++", "-c", "ramp.registration.cpp")
    show = "puts(registered->target);"
    for choose in (CALL, "ramp_target(NULL);"):
        body = "extern const struct halide_filter_metadata_t *registered;"
        body += show + choose + show + CALL + "assert(registered == ramp_metadata());"
        said = call("hook.c", "ramp.registration.o", "ramp.a", "-Wl,--wrap=dlopen", body=body)
        assert said == f"{targets}\nlibcuda.so.1\nlibvulkan.so.1\n{BASELINE}\n{ANSWER}", said


def test_host_stands_for_a_toolchains_platform():
    for name, target in {
        "aarch64-linux-android24": "arm-64-android",
        "x86_64-w64-mingw32": "x86-64-windows",
        "arm64-apple-macos11": "arm-64-osx",
    }.items():
        weft("ramp.weft", "--host", name, "-e", "stmt", f"target=host-vulkan,host-debug,{target}")
        assert len(list(Path().glob(f"ramp-{target}*.stmt"))) == 3
    for name in "aarch64-windows", "riscv64-linux", "arm64-apple-ios14-simulator":
        assert f"not `{name}`" in weft("ramp.weft", "--host", name, code=2)


def test_aarch64():
    if not all(map(shutil.which, ("qemu-aarch64", "ld.lld-19"))) or BASELINE != "x86-64-linux":
        raise Skip("needs qemu-user and lld")
    dots, matrices = "-arm_dot_prod-arm_fp16", "-arm_bf16-arm_i8mm"
    weft("ramp.weft", f"target=arm-64-linux{matrices},arm-64-linux{dots},arm-64-linux")
    link("ramp.a", body=REPORT, compiler=("clang-19", "--target=aarch64-linux-gnu", "-fuse-ld=lld"))
    for cpu, taken in (("max", matrices), ("cortex-a76", dots), ("cortex-a53", "")):
        said = run("qemu-aarch64", "-L", "/usr/aarch64-linux-gnu", "-cpu", cpu, "./main")
        assert said.startswith(f"arm-64-linux{taken}\n") and said.endswith(ANSWER), said


def test_asan_gets_no_interleaved_loads_that_it_would_miss():
    Path("grey.weft").write_text("""pipeline grey(rgb: u8[x]) -> (dst: u8[x]) {
        dst(x) = rgb(3 * x) ^ rgb(3 * x + 1) ^ rgb(3 * x + 2)
        schedule cpu { dst.vectorize(x, 16) }
    }""")
    for target, has_them in ("arm-64-linux", True), ("arm-64-linux-asan", False):
        weft("grey.weft", "-e", "llvm_assembly", f"target={target}")
        assert ("neon.ld3" in Path("grey.ll").read_text()) == has_them


def test_asan_sees_a_buffer_that_lies():
    weft("ramp.weft", "target=host-asan")
    sanitized = ("cc", "-fsanitize=address")
    # Leak checking does not work under a debugger or in some containers.
    env = {**os.environ, "ASAN_OPTIONS": "detect_leaks=0"}
    assert call("ramp.a", compiler=sanitized, env=env) == ANSWER
    body = "src->dim[0].extent = extent = 4096; dst = weft_buffer_new(0, 32, 1, &extent);" + CALL
    link("ramp.a", body=body, compiler=sanitized)
    assert "heap-buffer-overflow" in run("./main", code=1, env=env)


def test_cuda_cubin():
    target = "target=host-cuda-cuda_capability_80"
    nowhere = {"PATH": "/nowhere", "CUDA_HOME": "/nowhere"}
    assert "needs ptxas" in weft("ramp.weft", target + "-cuda_cubin", code=1, env=nowhere)
    weft("ramp.weft", "-o", "plain", target, env=nowhere)
    if not shutil.which("ptxas"):
        raise Skip("no ptxas")
    weft("ramp.weft", "-o", "cubin", target + "-cuda_cubin")
    plain, cubin = (contents(folder)["ramp.a"].count(b"\x7fELF") for folder in ("plain", "cubin"))
    assert cubin == plain + 1


def test_doctor():
    assert BASELINE in weft("doctor")


tap.main(globals(), lambda: Path("ramp.weft").write_text(SOURCE))
