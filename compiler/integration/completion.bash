# Bash completion for weft. Commands and flags come from its help, and names from the source file.
# shellcheck shell=bash

_weft_words() {
  local word=$1 before=$2 file=$3 help commands
  case $before in
  -e) echo static_library c_header object registration assembly llvm_assembly bitcode \
    device_code stmt stmt_html conceptual_stmt conceptual_stmt_html loop_nest schedule gradient ;;
  --gradient) echo all ;;
  --pass) echo forward backward ;;
  -g) [ ! -f "$file" ] || sed -n 's/^[[:space:]]*pipeline[[:space:]]\+\(\w\+\).*/\1/p' -- "$file" ;;
  target) echo host host-cuda host-vulkan x86-64-linux-avx2 x86-64-{linux,windows,android,osx} arm-64-{linux,android,osx,ios} ;;
  autoscheduler) echo weft ;;
  -*) ;;
  *)
    help=$(weft --help 2>/dev/null)
    commands=$(sed -n '/^Commands:/,$s/^  \(\w\+\).*/\1/p' <<<"$help")
    if [ "$COMP_CWORD" = 1 ]; then
      echo "$commands"
    elif grep -qxF -- "${COMP_WORDS[1]}" <<<"$commands"; then
      help=$(weft "${COMP_WORDS[1]}" --help 2>&1)
    fi
    if [[ $word = -* ]]; then
      grep -oE -- '(^|[ [])--?[a-zA-Z][a-z-]*' <<<"$help" | tr -d ' ['
    elif [ -f "$file" ]; then
      echo target= autoscheduler=
      sed -n 's/^[[:space:]]*option[[:space:]]\+\(\w\+\).*/\1=/p' -- "$file"
    fi
    ;;
  esac
}

_weft() {
  local word=${COMP_WORDS[COMP_CWORD]} before=${COMP_WORDS[COMP_CWORD - 1]} each file='' done=''
  for each in "${COMP_WORDS[@]}"; do
    [[ -n $file || $each != *.weft ]] || file=$each
  done
  # Bash splits name=value into three words.
  if [ "$word" = = ]; then
    word=
  elif [ "$before" = = ]; then
    before=${COMP_WORDS[COMP_CWORD - 2]}
  fi
  case $before in
  -o | -I | --halide) mapfile -t COMPREPLY < <(compgen -d -- "$word") ;;
  --schedule | --depfile | --profile | --link) mapfile -t COMPREPLY < <(compgen -f -- "$word") ;;
  import) mapfile -t COMPREPLY < <(compgen -f -- "$word") ;;
  *)
    case $before in --validate | --trace-passes | --schedules) before= ;; esac
    [[ $word != *,* ]] || done=${word%,*},
    mapfile -t COMPREPLY < <(
      compgen -P "$done" -W "$(_weft_words "$word" "$before" "$file")" -- "${word##*,}"
      [[ -n $file || $before = -* || $before = target ]] ||
        compgen -o plusdirs -f -X '!*.weft' -- "$word"
    )
    ;;
  esac
  if [[ ${COMPREPLY[0]:-} = *= ]]; then
    compopt -o nospace 2>/dev/null
  else
    compopt -o filenames 2>/dev/null
  fi
  return 0
}

complete -F _weft weft
