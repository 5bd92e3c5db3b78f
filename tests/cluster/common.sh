# shellcheck shell=bash disable=SC2034
# Folders, and processes that can be found again by their id.

PODFERRY_LAB=$(realpath -m "${PODFERRY_LAB:-${TMPDIR:-/tmp}/podferry-cluster}")
TOOLS=$PODFERRY_LAB/tools
LOGS=$PODFERRY_LAB/logs
STATE=$PODFERRY_LAB/state
CLUSTERS=$STATE/clusters
NODES=$STATE/nodes
export PODFERRY_LAB

FIRST_NODE=lab-node SECOND_NODE=lab-node-2
BUSYBOX_IMAGE=localhost/busybox:lab DNS_IMAGE=localhost/coredns:lab

die() {
  echo "${0##*/}: $*" >&2
  exit 1
}

have() {
  local program
  for program; do type -P "$program" >/dev/null || return; done
}

can_be_root() { ((EUID == 0)) || { have sudo && { sudo -n true 2>/dev/null || { [[ -t 0 ]] && sudo -v; }; }; }; }

inside() { [[ ${PODFERRY_LAB_INSIDE:-} == "$PODFERRY_LAB" ]]; }

# Whether the host is somebody else's cluster, in which case nothing is sealed and nothing needs root.
attached() { [[ -O $STATE/attached ]]; }

adopt_attached_settings() {
  read -r ADDRESS SERVICE_CIDR <"$STATE/attached"
  FERRY_ADDRESS=$ADDRESS
  BUSYBOX_IMAGE=${PODFERRY_BUSYBOX_IMAGE:-busybox:1.37}
  DNS_IMAGE=${PODFERRY_DNS_IMAGE:-registry.k8s.io/coredns/coredns:v1.12.1}
}

await() { # WHAT COMMAND...
  local deadline=$((SECONDS + ${PODFERRY_PATIENCE:-120}))
  until "${@:2}" &>/dev/null; do
    ((SECONDS < deadline)) || die "timed out waiting for $1; see $LOGS"
    sleep 0.3
  done
}

# Held until this shell ends. A second call releases the first lock.
lock() { # NAME
  exec 9>"$PODFERRY_LAB/.$1.lock"
  flock 9
}

# A process's id with its start time, so that a record never comes to name a stranger.
fingerprint() { # PID
  local stat fields
  { read -r stat <"/proc/$1/stat"; } 2>/dev/null || return
  read -ra fields <<<"${stat##*) }"
  # A zombie's ports are taken until its other threads have ended too.
  [[ ${fields[0]} != Z || ${fields[17]} -gt 1 ]] && echo "${stat%% *} ${fields[19]}"
}

pid_of() { # PID_FILE: fails unless that process still runs
  local record
  record=$(cat "$1" 2>/dev/null) && [[ $record && $(fingerprint "${record% *}") == "$record" ]] && echo "${record% *}"
}

running() { pid_of "$1" >/dev/null; }
ended() { ! running "$1"; }

# Starts a process unless it runs. It is recorded in the current folder, after which its log is also named.
daemon() { # NAME COMMAND...
  ! running "$1.pid" || return 0
  setsid "${@:2}" </dev/null &>>"$LOGS/${PWD##*/}-$1.log" 9>&- &
  fingerprint $! >"$1.pid" || true
  disown
}

stop() { # PID_FILE...
  local file pid
  for file; do
    if pid=$(pid_of "$file"); then kill -KILL "$pid" 2>/dev/null || true; fi
  done
  for file; do await "$file to end" ended "$file"; done
}

# As await, but gives up as soon as a daemon of the current folder has ended.
await_daemon() { # NAME COMMAND...
  await "the $1 of ${PWD##*/}" succeeds_or_ended "$@"
  running "$1.pid" || die "the $1 of ${PWD##*/} ended:"$'\n'"$(tail -n 5 "$LOGS/${PWD##*/}-$1.log")"
}

succeeds_or_ended() { ended "$1.pid" || "${@:2}"; }
