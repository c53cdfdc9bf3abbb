#!/usr/bin/env bash
# Runs the README's commands, each in a minimal Debian 12 root of its own. A machine that has run
# one of them has packages which hide that another does not install what it needs.
set -euo pipefail
cd "$(dirname "$(realpath "$0")")/.."

record=.ci/proved
order=(demo build compile install pip lint test)
# The README gives these after `./dev build`, so each starts from a copy of that root.
after_build=" compile install pip "
declare -A commands=(
  [demo]='./dev demo; test -s out/smoothed.png'
  [build]='./dev build'
  [compile]="sed -n '/^pipeline box/,/^}/p' README.md >box.weft
    cp tests/integration/box_main.c main.c
    $(grep -E '^(build/weft|cc) ' README.md)
    ./a.out"
  [install]='meson install -C build; weft examples/apps/blur.weft -o out'
  [pip]='python3 -m venv /venv; . /venv/bin/activate; pip install .
    python -c "import weft, numpy
assert weft.compile(\"pipeline p(a: u8[x]) -> (b: u8[x]) { b(x) = a(x) + 1 }\")(numpy.ones(1, \"u1\")) == 2"'
  [lint]='./dev lint'
  [test]='./dev test'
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

prove() {
  local name=$1 start=bare
  [[ $after_build != *" $name "* ]] || start=build
  echo "== $name, in a fresh root"
  [ -d "$scratch/$start" ] && cp -a "$scratch/$start" "$scratch/root" || return
  if ! run_in_root "$scratch/root" "${commands[$name]}"; then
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
