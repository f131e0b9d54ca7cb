//! The `armtap` command.

/// Entries are made on one thread and freed on another, which the system allocator is slow at.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn main() -> std::process::ExitCode {
    // By default freed memory is kept for a second, which under load is tens of megabytes.
    mimalloc::option_set(mimalloc::sys::mi_option_purge_delay, 250);
    armtap::__main()
}
