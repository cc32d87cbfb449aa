use std::process::ExitCode;

// A compile makes many small, short-lived values, which this allocator is much faster at.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn main() -> ExitCode {
    pillard::cli::run()
}
