//! Shares work among the host's cores. Cargo builds a macro without optimisation, and runs it on one.

use std::panic::resume_unwind;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::thread;

const STACK_BYTES: usize = 16 << 20;

/// Applies `work` to each item, and keeps the order. 0 `threads` means one for each core.
#[doc(hidden)]
pub fn in_parallel<T: Sync, U: Send>(
    items: &[T],
    threads: usize,
    work: impl Fn(&T) -> U + Sync,
) -> Vec<U> {
    let cores = || thread::available_parallelism().map_or(1, usize::from);
    let threads = if threads == 0 { cores() } else { threads };
    let next = AtomicUsize::new(0);
    let take = || {
        let index = next.fetch_add(1, Ordering::Relaxed);
        Some((index, work(items.get(index)?)))
    };
    let mut results: Vec<(usize, U)> = thread::scope(|scope| {
        let spawn = |_| {
            thread::Builder::new()
                .stack_size(STACK_BYTES)
                .spawn_scoped(scope, || Vec::from_iter(std::iter::from_fn(take)))
                .expect("the system can start a thread")
        };
        let workers: Vec<_> = (0..threads.min(items.len())).map(spawn).collect();
        let joined = workers.into_iter().map(|worker| worker.join());
        joined.flat_map(|part| part.unwrap_or_else(|panic| resume_unwind(panic))).collect()
    });
    results.sort_by_key(|result| result.0);
    results.into_iter().map(|result| result.1).collect()
}

#[cfg(test)]
mod tests {
    #[test]
    fn results_keep_their_order() {
        let items = Vec::from_iter(0..100);
        for threads in [0, 1, 7] {
            assert!(
                super::in_parallel(&items, threads, |x| x * 2).into_iter().eq((0..200).step_by(2))
            );
        }
    }
}
