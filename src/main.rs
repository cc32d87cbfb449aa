use std::process::ExitCode;

use mimalloc::MiMalloc;
use pillard::limits::Counting;

// A compile makes many small, short-lived values, which this allocator is much faster at.
#[global_allocator]
static ALLOCATOR: Counting<MiMalloc> = Counting(MiMalloc);

fn main() -> ExitCode {
    pillard::cli::run()
}
