//! A wrapper for the global allocator that counts the memory that each thread holds, for the memory limits.
#![allow(unsafe_code)]

use std::alloc::{GlobalAlloc, Layout};
use std::cell::Cell;

thread_local! {
    /// The bytes that this thread has allocated, less those that it has freed. It has no destructor, so the allocator
    /// can use it at any time.
    static HELD: Cell<isize> = const { Cell::new(0) };
}

/// Returns this thread's count. A thread may free what another has allocated, so only the difference between two
/// readings means anything.
pub fn held_bytes() -> isize {
    HELD.get()
}

/// Runs `work` with `bytes` added to this thread's count. It is for memory that bypasses the allocator, as a stack does.
pub fn holding<T>(bytes: usize, work: impl FnOnce() -> T) -> T {
    count(bytes as isize);
    let result = work();
    count(-(bytes as isize));
    result
}

/// Counts what passes through the allocator `A`. Unless this is the global allocator, no memory limit applies.
pub struct Counting<A>(pub A);

fn count(bytes: isize) {
    HELD.set(HELD.get().wrapping_add(bytes));
}

// SAFETY: each call goes to `A` as it came, and counting neither allocates nor unwinds.
unsafe impl<A: GlobalAlloc> GlobalAlloc for Counting<A> {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        count(layout.size() as isize);
        unsafe { self.0.alloc(layout) }
    }

    unsafe fn alloc_zeroed(&self, layout: Layout) -> *mut u8 {
        count(layout.size() as isize);
        unsafe { self.0.alloc_zeroed(layout) }
    }

    unsafe fn realloc(&self, block: *mut u8, layout: Layout, new_size: usize) -> *mut u8 {
        count(new_size as isize - layout.size() as isize);
        unsafe { self.0.realloc(block, layout, new_size) }
    }

    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        count(-(layout.size() as isize));
        unsafe { self.0.dealloc(block, layout) }
    }
}
