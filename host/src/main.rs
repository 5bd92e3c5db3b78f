fn main() -> std::process::ExitCode {
    podferry::main()
}
