#!/usr/bin/env bash
# Runs the README's commands, each in a minimal Debian 12 root of its own. A machine that has run
# one of them has packages which hide that another does not install what it needs.
set -euo pipefail
cd "$(dirname "$(realpath "$0")")/.."

record=.ci/proved
order=(demo build compile install pip wheel lint test)
# The README gives these after `./dev build`, so each starts from a copy of that root.
after_build=" compile install pip wheel "
use_python='python -c "import weft, numpy
assert weft.compile(\"pipeline p(a: u8[x]) -> (b: u8[x]) { b(x) = a(x) + 1 }\")(numpy.ones(1, \"u1\")) == 2"'
declare -A commands=(
  [demo]='./dev demo; test -s out/smoothed.png'
  [build]='./dev build'
  [compile]="sed -n '/^option radius/,/^}/p' README.md >box.weft
    cp tests/integration/box_main.c main.c
    $(grep -E '^(build/weft|cc) ' README.md)
    ./a.out"
  [install]='meson install -C build; weft examples/apps/blur.weft -o out'
  [pip]="python3 -m venv /venv; . /venv/bin/activate; pip install .; $use_python"
  [wheel]='python3 -m venv /venv; . /venv/bin/activate; pip install auditwheel patchelf
    pip wheel --no-deps .
    auditwheel repair -w out weft-*.whl
    python -m zipfile -l out/weft-*manylinux*.whl | { ! grep weft.libs; }'
  [lint]='./dev lint'
  [test]='./dev test'
)
# What a command leaves in `out` is then used in another bare root.
declare -A uses=(
  [wheel]="apt-get update -qq; apt-get install -y -qq --no-install-recommends python3-venv
    python3 -m venv /venv; . /venv/bin/activate; pip install out/weft-*manylinux*.whl
    dpkg -l | { ! grep -E 'llvm|libpng|libjpeg|binutils'; }
    $use_python
    weft run examples/tutorial/1_draw.weft dst=out/rings.png
    weft run examples/tutorial/2_brighten.weft src=out/rings.png gain=2 dst=out/bright.jpg"
)

# Of the files that decide which packages are installed, and which are needed.
build_digest() {
  git ls-files -z --cached --others --exclude-standard -- \
    dev tests/fresh.sh '*meson.build' meson_options.txt pyproject.toml |
    LC_ALL=C sort -z | xargs -0 sha256sum | sha256sum | cut -d ' ' -f 1
}

# Mounts and processes made in here are seen nowhere else, and end with the command. So when a root
# is deleted, nothing is mounted in it.
isolated() { unshare --mount --propagation private --pid --kill-child "$@"; }

make_bare_root() {
  local root=$scratch/bare
  isolated --mount-proc debootstrap --variant=minbase bookworm "$root" >"$scratch/debootstrap.log" ||
    { tail "$scratch/debootstrap.log" >&2 && exit 1; }
  cp /etc/ssl/certs/ca-certificates.crt "$root/etc/host-certificates.crt"
  git init --quiet "$root/weft"
  git ls-files -z --cached --others --exclude-standard |
    tar --create --null --ignore-failed-read --files-from - | tar --extract --no-same-owner -C "$root/weft"
}

run_in_root() {
  isolated chroot "$1" /usr/bin/env -i HOME=/root PATH=/usr/local/bin:/usr/bin:/usr/sbin \
    PIP_CERT=/etc/host-certificates.crt bash -ec "
      mount -t proc proc /proc
      mount -t sysfs -o ro sysfs /sys
      mount -t devpts devpts /dev/pts
      cd /weft
      set -x
      $2" </dev/null
}

use_elsewhere() {
  local other=$scratch/other status=0
  cp -a "$scratch/bare" "$other" && cp -a "$scratch/root/weft/out" "$other/weft/" &&
    run_in_root "$other" "$1" || status=1
  rm -rf --one-file-system "$other"
  return $status
}

prove() {
  local name=$1 start=bare
  [[ $after_build != *" $name "* ]] || start=build
  echo "== $name, in a fresh root"
  [ -d "$scratch/$start" ] && cp -a "$scratch/$start" "$scratch/root" || return
  if ! run_in_root "$scratch/root" "${commands[$name]}" ||
    { [ "${uses[$name]:-}" ] && ! use_elsewhere "${uses[$name]}"; }; then
    rm -rf --one-file-system "$scratch/root"
    return 1
  fi
  if [ "$name" = build ]; then mv "$scratch/root" "$scratch/build"; fi
  rm -rf --one-file-system "$scratch/root"
  local others
  others=$(grep -v "^$name " "$record")
  printf '%s\n' "$others" "$name $digest" | grep . | LC_ALL=C sort >"$record"
}

main() {
  local name if_changed='' wanted=' ' summary=() status=0
  if [ "${1:-}" = --if-changed ]; then if_changed=true && shift; fi
  [ $# -gt 0 ] || set -- "${order[@]}"
  digest=$(build_digest)
  for name in "$@"; do
    if [[ " ${order[*]} " != *" $name "* ]]; then
      echo "dev: \`$name\` is not one of: ${order[*]}" >&2
      exit 2
    elif [ "$if_changed" ] && grep -qx "$name $digest" "$record"; then
      echo "$name: passed in a fresh root with these package lists and build files"
    else
      wanted+="$name "
      [[ $after_build != *" $name "* ]] || wanted+='build '
    fi
  done
  [ "$wanted" != ' ' ] || exit 0

  scratch=$(mktemp -d "${TMPDIR:-/var/tmp}/weft-fresh.XXXXXX")
  trap 'rm -rf --one-file-system "$scratch"' EXIT
  make_bare_root
  for name in "${order[@]}"; do
    [[ $wanted == *" $name "* ]] || continue
    if prove "$name"; then summary+=("$name: passed"); else summary+=("$name: FAILED") && status=1; fi
  done
  printf '%s in a fresh root\n' "${summary[@]}"
  exit $status
}

main "$@"
