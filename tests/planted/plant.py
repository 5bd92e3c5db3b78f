"""Plants each bug of bugs.toml in a scratch copy of the source, and requires the simulation to catch it."""

import argparse
import os
import re
import subprocess
import sys
import tomllib
from dataclasses import dataclass
from pathlib import Path

HERE = Path(__file__).resolve().parent
ROOT = HERE.parent.parent
INVARIANTS = ROOT / "host/src/tests/simulation/violation.rs"
TEST = "tests::simulation::no_history_breaks_an_invariant"
# More than `cargo test` runs, since any change of the engine gives each seed another history.
HISTORIES = 3000


@dataclass(frozen=True)
class Bug:
    name: str
    invariant: str
    file: str
    correct: str
    faulty: str


def problems(bugs: list[Bug]) -> list[str]:
    """Edits that do not apply, and invariants that no bug is planted against."""
    found = []
    for bug in bugs:
        file = ROOT / bug.file
        count = file.read_text().count(bug.correct) if file.is_file() else 0
        if count != 1:
            found.append(f"{bug.name}: {bug.file} must have {bug.correct!r} once, and has it {count} times")
    invariants = set(re.findall(r"^    (\w+),$", INVARIANTS.read_text(), re.MULTILINE))
    targeted = {bug.invariant for bug in bugs}
    found += [f"no bug is planted against {name}" for name in sorted(invariants - targeted)]
    found += [f"{name} is no invariant" for name in sorted(targeted - invariants)]
    return found


def copy_source(copy: Path, bug: Bug | None) -> None:
    """Writes only the files that differ, so that cargo builds little again."""
    command = ["git", "ls-files", "-z", "--cached", "--others", "--exclude-standard"]
    listed = subprocess.check_output(command, cwd=ROOT, text=True).split("\0")
    wanted = {copy / name: (ROOT / name).read_bytes() for name in listed if (ROOT / name).is_file()}
    if bug:
        wanted[copy / bug.file] = wanted[copy / bug.file].replace(bug.correct.encode(), bug.faulty.encode())
    for file in list(copy.rglob("*")):
        if file.is_file() and file not in wanted:
            file.unlink()
    for file, content in wanted.items():
        if not file.is_file() or file.read_bytes() != content:
            file.parent.mkdir(parents=True, exist_ok=True)
            file.write_bytes(content)


def simulate(scratch: Path, settings: dict[str, str]) -> str:
    """Returns the test's output, or the compiler's."""
    inherited = {name: value for name, value in os.environ.items() if not name.startswith("SIMULATION_")}
    return subprocess.run(
        ["cargo", "test", "--locked", "--quiet", "-p", "podferry", "--lib", "--", "--exact", TEST],
        cwd=scratch / "source",
        env=inherited | settings | {"CARGO_TARGET_DIR": str(scratch / "target")},
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        check=False,
    ).stdout


def verdict(bug: Bug, output: str) -> re.Match[str] | None:
    pattern = rf"^{bug.invariant} is violated: .*?^Replay it with SIMULATION_SEED=(?P<seed>\d+)$"
    return re.search(pattern, output, re.MULTILINE | re.DOTALL)


def catch(bug: Bug, scratch: Path) -> str | None:
    """The first seed that shows the violation, provided that its replay shows the very same one."""
    copy_source(scratch / "source", bug)
    output = simulate(scratch, {"SIMULATION_INVARIANT": bug.invariant, "SIMULATION_HISTORIES": str(HISTORIES)})
    found = verdict(bug, output)
    if not found:
        print(f"{bug.name}: NOT CAUGHT by {bug.invariant}\n{output[-4000:]}", flush=True)
        return None
    replayed = verdict(bug, simulate(scratch, {"SIMULATION_SEED": found["seed"]}))
    if not replayed or replayed[0] != found[0]:
        print(f"{bug.name}: DOES NOT REPLAY from seed {found['seed']}", flush=True)
        return None
    print(f"{bug.name}: caught by {bug.invariant} at seed {found['seed']}", flush=True)
    return found["seed"]


def require_passing(seeds: set[str], scratch: Path) -> None:
    """A history that fails without any bug proves nothing."""
    copy_source(scratch / "source", None)
    for seed in sorted(seeds):
        output = simulate(scratch, {"SIMULATION_SEED": seed})
        if "test result: ok. 1 passed" not in output:
            sys.exit(f"seed {seed} fails without a planted bug\n{output[-4000:]}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    mode = parser.add_mutually_exclusive_group(required=True)
    mode.add_argument("--check", action="store_true", help="only check that every edit applies")
    mode.add_argument("--scratch", type=Path, help="the folder for the copy and its build")
    parser.add_argument("--only", default="", metavar="REGEX", help="plant the bugs whose names match")
    options = parser.parse_args()

    bugs = [Bug(name, **fields) for name, fields in tomllib.loads((HERE / "bugs.toml").read_text()).items()]
    if found := problems(bugs):
        sys.exit("\n".join([*found, f"Bring {HERE / 'bugs.toml'} up to date."]))
    if options.check:
        return
    chosen = [bug for bug in bugs if re.search(options.only, bug.name)]
    if not chosen:
        sys.exit(f"no bug's name matches {options.only!r}")
    scratch = options.scratch.resolve()
    seeds = {bug.name: catch(bug, scratch) for bug in chosen}
    require_passing({seed for seed in seeds.values() if seed}, scratch)
    if missed := [name for name, seed in seeds.items() if not seed]:
        sys.exit(f"the simulation missed: {', '.join(missed)}")


if __name__ == "__main__":
    main()
