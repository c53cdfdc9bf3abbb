"""How to build a program around Weft's archives for each platform, and how to run it here."""

import os
import re
import shutil
import subprocess
import tempfile
from contextlib import ExitStack, contextmanager
from pathlib import Path

import tap
from platforms import documented, mach_o

HERE = Path(__file__).resolve().parent
INCLUDES = [f"-I{tap.ROOT}", f"-I{tap.ROOT}/runtime/include"]
FLAGS = ["-O1", "-w", "-std=gnu17", "-D_GNU_SOURCE", "-ffp-contract=off", *INCLUDES]
MINGW = Path("/usr/x86_64-w64-mingw32")
ARM_LIBRARIES = Path("/usr/aarch64-linux-gnu")


class System:
    """`link` takes C sources and objects from `compile`, and then archives or objects of Weft's."""

    archive, object, program, library = ".a", ".o", "", ".so"
    needs = ()
    runner = ()
    has_vulkan = False

    def __init__(self, platform):
        self.platform = platform
        self.environment = {}

    def check_needs(self):
        if os.uname().machine != "x86_64":
            raise tap.Skip("needs an x86-64 machine")
        tap.need(*self.needs)

    @contextmanager
    def started(self):
        self.check_needs()
        with tempfile.TemporaryDirectory() as folder:
            self.folder = Path(folder)
            self.compiled = {}
            yield self

    def compile(self, source, *flags):
        key = (source, flags)
        if key not in self.compiled:
            self.compiled[key] = self.folder / f"{len(self.compiled)}{Path(source).stem}.o"
            tap.run(*self.cc(), *FLAGS, *flags, "-c", source, "-o", self.compiled[key])
        return self.compiled[key]

    def compile_natively(self, source, *flags):
        """For code with no system's headers, as that platform's own compiler would."""
        output = self.folder / f"native{len(self.compiled)}.o"
        self.compiled[output] = output
        command = [
            "clang-19",
            f"--target={self.triple}",
            "-ffreestanding",
            "-fno-omit-frame-pointer",
        ]
        tap.run(
            *command,
            "-O1",
            "-funwind-tables",
            "-fno-stack-protector",
            *INCLUDES,
            *flags,
            "-c",
            source,
            "-o",
            output,
        )
        return output

    def build_natively(self, name, source, libraries, *flags):
        return self.build(name, [], [self.compile_natively(source, *flags), *libraries])

    def build(self, name, sources, libraries, objects=(), **options):
        program = self.folder / (name + self.program)
        self.link(program, [*objects, *map(self.compile, sources)], libraries, **options)
        return program

    def command(self, program, *arguments):
        return [str(word) for word in (*self.runner, program, *arguments)]

    def run(self, program, *arguments, code=0, **variables):
        environment = os.environ | self.environment | variables
        done = tap.finish(
            *self.command(program, *arguments), code=code, env=environment, timeout=600
        )
        return done.stdout + done.stderr


def whole(libraries, is_whole):
    return ["-Wl,--whole-archive", *libraries, "-Wl,--no-whole-archive"] if is_whole else libraries


class Musl(System):
    needs = ("musl-gcc", "clang-19")
    triple = "x86_64-linux-musl"

    def cc(self):
        return ["musl-gcc", "-DPTHREAD_ERRORCHECK_MUTEX_INITIALIZER_NP={{{2}}}"]

    def link(self, program, objects, libraries, cases=(), flags=()):
        tap.run(
            *self.cc(),
            "-rdynamic",
            *objects,
            *whole(cases, True),
            *libraries,
            *flags,
            "-o",
            program,
        )

    def link_library(self, library, libraries, symbols):
        wanted = [f"-Wl,-u,{symbol}" for symbol in symbols]
        tap.run(*self.cc(), "-shared", "-Wl,-z,text,-z,defs", *wanted, *libraries, "-o", library)


class OnGlibc(System):
    """Runs another system's code beside glibc. AArch64 is emulated, with pages of 16 KiB."""

    def __init__(self, platform):
        super().__init__(platform)
        self.is_arm = platform.startswith("arm")
        self.arch = "aarch64" if self.is_arm else "x86_64"
        self.has_vulkan = not self.is_arm
        self.needs = ("clang-19", "ld.lld-19") + ("qemu-aarch64",) * self.is_arm
        self.runner = ("qemu-aarch64", "-p", 16384, "-L", ARM_LIBRARIES) * self.is_arm
        self.environment = {"EMULATED": "1"} if self.is_arm else {}

    def cc(self):
        return ["clang-19", f"--target={self.arch}-linux-gnu"]

    def link_here(self, program, *words):
        tap.run(*self.cc(), "--ld-path=ld.lld-19", "-rdynamic", *words, "-lm", "-o", program)


class Android(OnGlibc):
    def __init__(self, platform):
        super().__init__(platform)
        self.triple = f"{self.arch}-linux-android24"

    def link(self, program, objects, libraries, cases=(), flags=()):
        self.link_here(program, *objects, *whole(cases, True), *libraries, *flags)

    def link_library(self, library, libraries, symbols, cases=(), externs=()):
        stub = self.folder / "libc.so"
        names = "".join(f"int {name};" for name in (*documented.ANDROID, *externs))
        command = [
            "clang-19",
            f"--target={self.triple}",
            "--ld-path=ld.lld-19",
            "-shared",
            "-nostdlib",
        ]
        tap.run(*command, "-fno-builtin", "-xc", "-", "-o", stub, input=names)
        flags = ["-Wl,-z,text,-z,defs,-z,max-page-size=16384,--fatal-warnings"]
        flags += [f"-Wl,-u,{symbol}" for symbol in symbols]
        tap.run(*command, *flags, *whole(cases, True), *libraries, stub, "-o", library)


class Apple(OnGlibc):
    library = ".dylib"

    def __init__(self, platform):
        super().__init__(platform)
        self.arch_name = "arm64" if self.is_arm else "x86_64"
        self.system, self.version = ("ios", "14.0") if "ios" in platform else ("macos", "11.0")
        self.triple = f"{self.arch_name}-apple-{self.system}{self.version}"

    def link_library(self, library, libraries, symbols, cases=(), externs=()):
        target = f"{self.arch_name}-{self.system}"
        names = ", ".join(f"_{name}" for name in (*documented.APPLE, *externs))
        stub = self.folder / "libSystem.tbd"
        stub.write_text(
            f"--- !tapi-tbd\ntbd-version: 4\ntargets: [{target}]\n"
            "install-name: /usr/lib/libSystem.B.dylib\n"
            f"exports:\n  - targets: [{target}]\n    symbols: [dyld_stub_binder, {names}]\n...\n"
        )
        words = ["-dylib", "-arch", self.arch_name, "-fatal_warnings", "-no_fixup_chains"]
        words += ["-platform_version", self.system, self.version, self.version]
        words += [word for symbol in symbols for word in ("-u", f"_{symbol}")]
        words += [word for case in cases for word in ("-force_load", case)]
        tap.run("ld64.lld-19", *words, *libraries, stub, "-o", library)

    def link(self, program, objects, libraries, cases=(), flags=(), externs=()):
        """Weft's code is linked as for Apple, with what the objects want of it, and converted."""
        defined = set(tap.run("llvm-nm-19", "-jg", "--defined-only", *libraries).split())
        wanted = tap.run("llvm-nm-19", "-ju", *objects).split() if objects else ["main"]
        library = program.with_suffix(".dylib")
        symbols = sorted({name for name in wanted if f"_{name}" in defined})
        self.link_library(library, libraries, symbols, cases, externs)
        stand_in = self.compile(HERE / "apple/libsystem.c")
        assembly = mach_o.to_assembly(library, tap.run("llvm-nm-19", "-jg", stand_in).split())
        self.link_here(program, *objects, assembly, stand_in, *flags)


class Windows(System):
    archive, object, program, library = ".lib", ".obj", ".exe", ".dll"
    needs = ("wine", "Xvfb", "x86_64-w64-mingw32-gcc", "clang-19")
    runner = ("wine",)
    has_vulkan = True
    posix = ["-include", HERE / "windows/posix.h", f"-I{HERE}/windows"]

    @contextmanager
    def started(self):
        with super().started(), ExitStack() as stack:
            # Wine reaches Vulkan only through a display.
            display = subprocess.Popen(
                ["Xvfb", "-displayfd", "1", "-nolisten", "tcp", "-noreset"],
                stdout=subprocess.PIPE,
                stderr=subprocess.DEVNULL,
                text=True,
            )
            stack.callback(display.wait)
            stack.callback(display.terminate)
            self.environment = {
                "DISPLAY": f":{display.stdout.readline().strip()}",
                "WINEPREFIX": str(self.folder / "wine"),
                "WINEDEBUG": "-all",
                "TMPDIR": str(self.folder),
                # Neither .NET nor a browser is wanted, nor a debugger that waits after a crash.
                "WINEDLLOVERRIDES": "mscoree=;mshtml=;winedbg.exe=d",
            }
            quietly = {
                "env": os.environ | self.environment,
                "stdout": subprocess.DEVNULL,
                "stderr": subprocess.DEVNULL,
            }
            (self.folder / "wine").mkdir()
            # Its own processes would otherwise start, and hold the pipes, in every run.
            subprocess.run(["wineserver", "-p"], check=True, **quietly)
            stack.callback(subprocess.run, ["wineserver", "-w"], **quietly)
            stack.callback(subprocess.run, ["wineserver", "-k"], **quietly)
            subprocess.run(["wineboot", "-i"], check=True, **quietly)
            # Wine closes a desktop that has no windows, and is slow to open it again.
            subprocess.Popen(["wine", "notepad"], **quietly)
            shutil.copy(MINGW / "lib/libwinpthread-1.dll", self.folder)
            yield self

    def build(self, name, sources, libraries, **options):
        return super().build(name, [*sources, HERE / "windows/posix.c"], libraries, **options)

    def import_library(self, dll, symbols):
        definition = self.folder / f"{dll}.def"
        definition.write_text("\n".join([f"LIBRARY {dll}.dll", "EXPORTS", *symbols]))
        library = definition.with_suffix(".lib")
        tap.run("llvm-dlltool-19", "-m", "i386:x86-64", "-d", definition, "-l", library)
        return library


class MinGW(Windows):
    """GCC and GNU ld, with msvcrt.dll."""

    triple = "x86_64-w64-mingw32"

    def cc(self):
        return ["x86_64-w64-mingw32-gcc", *self.posix]

    def link(self, program, objects, libraries, cases=(), flags=()):
        words = [*objects, *whole(cases, True), *libraries, *flags, "-lpthread"]
        tap.run(self.cc()[0], "-Wl,--export-all-symbols,--fatal-warnings", *words, "-o", program)

    def link_library(self, library, libraries, symbols):
        definition = library.with_suffix(".def")
        definition.write_text("\n".join(["EXPORTS", *symbols]))
        wanted = [f"-Wl,-u,{symbol}" for symbol in symbols]
        tap.run(self.cc()[0], "-shared", definition, *wanted, *libraries, "-o", library)


class LldLink(Windows):
    """lld-link with the rules of Microsoft's linker, and the Universal C Runtime."""

    needs = (*Windows.needs, "lld-link-19")
    triple = "x86_64-pc-windows-msvc"

    def cc(self):
        return ["clang-19", "--target=x86_64-w64-mingw32", "-D_UCRT", *self.posix]

    def lld_link(self, output, words, *start_flags):
        names = ("ucrtbase", "mingwex", "kernel32", "winpthread.dll")
        system = [MINGW / f"lib/lib{name}.a" for name in names]
        system.append(tap.run("x86_64-w64-mingw32-gcc", "-print-libgcc-file-name").strip())
        start = self.compile(HERE / "windows/start.c", *start_flags)
        tap.run("lld-link-19", "-WX", "-nodefaultlib", start, *words, *system, f"-out:{output}")

    def link(self, program, objects, libraries, cases=(), flags=()):
        # As -rdynamic does, for the runner to find its cases by name.
        listed = tap.run("llvm-nm-19", "-jg", "--defined-only", *cases) if cases else ""
        exports = re.findall(r"^\w+_(?:argv|metadata)$", listed, re.M)
        words = ["-subsystem:console", *objects, *cases, *libraries]
        words += [f"-export:{name}" for name in exports]
        words += [flag.replace("-Wl,--wrap=", "-wrap:") for flag in flags]
        self.lld_link(program, words)

    def link_library(self, library, libraries, symbols):
        self.lld_link(library, ["-dll", *libraries, *(f"-export:{s}" for s in symbols)], "-DIS_DLL")


SYSTEMS = {
    "mingw": MinGW("x86-64-windows"),
    "lld-link": LldLink("x86-64-windows"),
    "musl": Musl("x86-64-linux"),
    **{name: Android(name) for name in ("x86-64-android", "arm-64-android")},
    **{name: Apple(name) for name in ("x86-64-osx", "arm-64-osx", "arm-64-ios")},
}
