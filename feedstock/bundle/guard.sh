# shellcheck shell=sh
# Checks the machine and the folder, runs constructor's installer, which follows this script
# in the same file, and undoes an installation that fails.
set -eu
: "${contents:?}" "${machine:?}" "${needs_glibc:?}" "${needs_mb:?}" "${added_bytes:?}"

refuse() {
    printf 'error: %s\n' "$*" >&2
    exit 1
}

name=${0##*/}
name=${name%.sh}
usage() {
    printf '%s\n' "usage: sh $0 [-p FOLDER]" "" \
        "Installs $contents into FOLDER, which must be new or empty (default: ~/$name)." \
        "It needs Linux on $machine, glibc $needs_glibc or newer, and $needs_mb MB free." \
        "It needs no network, no conda and no root, and asks no questions."
}

read_arguments() {
    unset folder
    while [ $# -gt 0 ]; do
        case $1 in
            -h | --help) usage && exit 0 ;;
            -b) shift && continue ;; # As conda's own installers take it.
            -p | -bp | --prefix) shift && given=${1-} ;;
            --prefix=*) given=${1#*=} ;;
            -p*) given=${1#-p} ;;
            -*) refuse "there is no option $1. Run: sh $0 -p FOLDER" ;;
            *) given=$1 ;;
        esac
        [ -n "$given" ] || refuse "the folder's name is missing. Run: sh $0 -p FOLDER"
        [ -z "${folder-}" ] || refuse "name one folder, not both $folder and $given."
        folder=$given
        shift
    done
    folder=${folder-\~/$name}
    case $folder in
        \~ | \~/*)
            [ -n "${HOME-}" ] || refuse "there is no home folder. Name another with -p."
            folder=$HOME${folder#\~}
            ;;
        /*) ;;
        *) folder=$PWD/$folder ;;
    esac
    require_plain "$folder"
}

# Packages write the path into scripts with no quotes around it, micromamba splits it at a
# comma or a bracket, and drops it from a line `#!PREFIX/bin/python3.11` of more than 127 bytes.
require_plain() {
    case $1 in
        *[[:space:]\"\'\`\\\$\&\|\;:\<\>\(\)\*\?\[\]\#%,\{\}]*)
            refuse "an environment does not work in '$1', because the path has a space, a comma" \
                "or a character that is special to the shell. Name another folder with -p."
            ;;
    esac
    [ "$(printf %s "$1" | wc -c)" -le 110 ] ||
        refuse "an environment does not work in '$1', because the path is longer than" \
            "110 bytes. Name a shorter one with -p."
}

check_machine() {
    system="$(uname -s) on $(uname -m)"
    [ "$system" = "Linux on $machine" ] ||
        refuse "this bundle is for Linux on $machine, and this machine is $system." \
            "Make a bundle for this machine."
    # A Raspberry Pi may run 32-bit programs on a 64-bit kernel.
    [ "$(getconf LONG_BIT 2>/dev/null)" != 32 ] ||
        refuse "this bundle needs a 64-bit system, and this one is 32-bit. Install a 64-bit one."
    glibc=$(getconf GNU_LIBC_VERSION 2>/dev/null) || glibc=${BUNDLE_GLIBC-}
    glibc=${glibc#glibc }
    [ -n "$glibc" ] ||
        refuse "this bundle needs glibc $needs_glibc or newer, and getconf reports none." \
            "Alpine and other musl systems cannot run it. If this system has glibc and only" \
            "lacks getconf, set BUNDLE_GLIBC to its version."
    echo "$glibc.0 $needs_glibc" | awk '{
        split($1, has, "."); split($2, needs, ".")
        exit has[1] * 1000 + has[2] < needs[1] * 1000 + needs[2]
    }' ||
        refuse "this bundle needs glibc $needs_glibc or newer, and this machine has $glibc." \
            "Make the bundle again with --glibc $glibc."
}

free_mb() {
    df -Pk "$1" | awk 'END { print int($4 / 1024) }'
}

# Leaves the disk as it was found. Only a folder that was found empty is ever emptied.
# shellcheck disable=SC2329 # A trap calls it.
undo() {
    trap '' HUP INT QUIT TERM PIPE
    set +e
    if [ -n "$claimed" ]; then
        chmod -R u+rwX "$claimed/." 2>/dev/null
        rm -rf "${claimed:?}"/* "$claimed"/.[!.]* "$claimed"/..?*
    fi
    while [ "$folder" != "$existing" ]; do
        rmdir "$folder" 2>/dev/null
        folder=$(dirname "$folder")
    done
    [ -z "$claimed" ] || echo "Nothing was installed." >&2
}

claim_folder() {
    existing=$folder claimed=
    while [ ! -e "$existing" ] && [ ! -L "$existing" ]; do existing=$(dirname "$existing"); done
    [ -d "$existing" ] || refuse "$existing is not a folder. Name a new or empty folder with -p."
    case /${folder#"$existing"}/ in
        */../*) refuse "$folder leads through a missing folder. Name a new or empty folder with -p." ;;
    esac
    # With its links followed, as micromamba sees it.
    require_plain "$(cd "$existing" 2>/dev/null && pwd -P)${folder#"$existing"}"
    trap undo EXIT
    trap 'exit 130' HUP INT QUIT TERM PIPE
    free=$(free_mb "$existing")
    [ "$free" -ge "$needs_mb" ] ||
        refuse "installing needs $needs_mb MB, and $existing has $free MB free." \
            "Free some space, or name a folder on another disk with -p."
    unwritable="cannot write to $folder. Name a folder of your own with -p."
    { mkdir -p "$folder" && prefix=$(cd "$folder" && pwd) && held=$(ls -A "$prefix"); } \
        2>/dev/null || refuse "$unwritable"
    scratch=$prefix/.unfinished
    [ ! -d "$scratch" ] ||
        refuse "an installation into $prefix is still running, or was cut off." \
            "If it was cut off, delete that folder and run this again."
    [ -z "$held" ] ||
        refuse "$prefix already holds files, which are left as they are." \
            "Name a new or empty folder with -p."
    # Of two installers that start together, only one can make this.
    mkdir "$scratch" 2>/dev/null || refuse "$unwritable"
    claimed=$prefix
}

step() {
    printf '  %s\n' "$*" >&3
}

# Passes constructor's output on, shows its steps, and fails if it did.
follow() {
    while IFS= read -r line; do
        case $line in
            "Installing base environment"*) step "2/4 Putting them in place" ;;
            "status "*) return "${line#status }" ;;
        esac
        printf '%s\n' "$line"
    done
    return 1
}

# Runs in a subshell, where `set -e` does not apply.
unpack() {
    for variable in $(env | sed -nE 's/^((_?CONDA|_?MAMBA|PYTHON|XDG_)[A-Za-z0-9_]*)=.*/\1/p'); do
        unset "$variable"
    done
    export HOME="$scratch" TMPDIR="$scratch" MAMBA_ROOT_PREFIX="$prefix" MAMBA_NO_RC=true
    export MAMBA_PYC=false # The bundle brings the bytecode.
    # constructor's script finds its packages through $0, which must end in .sh.
    case $0 in /*) file=$0 ;; *) file=$PWD/$0 ;; esac
    ln -s "$file" "$scratch/bundle.sh" || return
    script=$(sed -n '/^# Created by constructor/,$p; /^@@END_HEADER@@/q' <"$file") || return
    step "1/4 Unpacking the packages"
    {
        code=0
        sh -c "$script" "$scratch/bundle.sh" -b -f -k -p "$prefix" 2>&1 || code=$?
        printf '\nstatus %s\n' "$code"
    } | follow || return
    step "3/4 Adding compiled Python files, and any files of your own"
    set -- "$prefix/micromamba" constructor --prefix "$prefix" --extract-tarball
    tail -c "$added_bytes" <"$file" | "$@" && "$@" <"$scratch/bytecode.tar.gz"
}

install() {
    printf '%s\n' "Installing $contents in $prefix ..."
    status=0
    # Kept in memory, since the disk may be what fails.
    { output=$(unpack 2>&1 </dev/null) || status=$?; } 3>&1
    # Not every step reports a write that failed.
    case "$(free_mb "$prefix") $output" in
        "0 "* | *"No space left"* | *"quota exceeded"*)
            refuse "the disk filled up. Free some space, or name a folder on another disk with -p."
            ;;
    esac
    [ "$status" = 0 ] || refuse "installing failed. It ended with:
$(printf '%s\n' "$output" | tail -n 12)"
    step "4/4 Writing it all to the disk" 3>&1
    rm -rf "${prefix:?}/pkgs" "$prefix/micromamba" "$prefix/_conda"
    # Robots are switched off at the plug.
    sync -f "$prefix" 2>/dev/null || sync
    rm -rf "$scratch"
    trap - EXIT
}

read_arguments "$@"
check_machine
claim_folder
install
printf '%s\n' "Installed. Its programs are in $prefix/bin"
[ ! -d "$prefix/files" ] || printf '%s\n' "The added files are in $prefix/files"
exit 0
