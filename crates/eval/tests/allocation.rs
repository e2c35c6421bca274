//! A search allocates nothing. This replaces the global allocator, so it is a binary of its own.

use std::alloc::{GlobalAlloc, Layout, System};
use std::cell::Cell;

use nnue_eval::{AccumulatorStack, Evaluator, Position};
use nnue_format::Network;

thread_local! {
    static ALLOCATIONS: Cell<usize> = const { Cell::new(0) };
}

struct CountingAllocator;

// SAFETY: every call is forwarded to the system allocator unchanged.
#[allow(unsafe_code)]
unsafe impl GlobalAlloc for CountingAllocator {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        ALLOCATIONS.set(ALLOCATIONS.get() + 1);
        // SAFETY: the caller keeps the same contract.
        unsafe { System.alloc(layout) }
    }

    unsafe fn dealloc(&self, pointer: *mut u8, layout: Layout) {
        // SAFETY: the pointer came from `System.alloc` with this layout.
        unsafe { System.dealloc(pointer, layout) }
    }
}

#[global_allocator]
static ALLOCATOR: CountingAllocator = CountingAllocator;

#[test]
fn push_evaluate_and_pop_never_allocate() {
    let fens = include_str!("fixtures/positions.fen").lines();
    let positions: Vec<Position> = fens.map(|fen| fen.parse().unwrap()).collect();
    let evaluator = Evaluator::new(Network::zeroed("sfnnv16,l1=64".parse().unwrap()).unwrap());
    let mut stack = AccumulatorStack::new(&evaluator, &Position::START);

    let before = ALLOCATIONS.get();
    assert!(before > 0);
    for line in positions.chunks(AccumulatorStack::RESERVED_PLIES) {
        for position in line {
            stack.push(position);
            stack.evaluate();
        }
        while stack.pop().is_some() {}
        stack.reset(&line[0]);
    }
    assert_eq!(ALLOCATIONS.get(), before);
}
