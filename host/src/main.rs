/// Most of podferry's work is building and dropping JSON, where glibc's allocator took a quarter of its CPU.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn main() -> std::process::ExitCode {
    podferry::main()
}
