//! Limits how much runs at once, by `--jobs` and by Make's jobserver.

use std::num::NonZero;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::sync::{Arc, Condvar, Mutex, MutexGuard, OnceLock, PoisonError};

use anyhow::Result;
use jobserver::{Acquired, Client, HelperThread};

static JOBSERVER: OnceLock<Option<Client>> = OnceLock::new();

/// Connects to the jobserver of a Make or Cargo that started this process.
///
/// # Safety
/// Call it before opening any file, since it claims descriptors by number.
pub unsafe fn join_jobserver() {
    // SAFETY: passed on to the caller.
    JOBSERVER.get_or_init(|| unsafe { Client::from_env_ext(true) }.client.ok());
}

/// Runs two things at once. Each takes its own tokens.
pub fn both<A, B: Send>(first: impl FnOnce() -> A, second: impl FnOnce() -> B + Send) -> (A, B) {
    std::thread::scope(|scope| {
        let second = scope.spawn(second);
        (first(), joined(second))
    })
}

fn joined<T>(thread: std::thread::ScopedJoinHandle<T>) -> T {
    thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))
}

#[derive(Default)]
struct Slots {
    running: usize,
    waiting: usize,
    /// Every running job but the first holds one.
    borrowed: Vec<Acquired>,
    jobserver_failed: bool,
}

#[derive(Default)]
struct Shared {
    slots: Mutex<Slots>,
    freed: Condvar,
}

impl Shared {
    fn lock(&self) -> MutexGuard<'_, Slots> {
        self.slots.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn update(&self, change: impl FnOnce(&mut Slots)) {
        let mut slots = self.lock();
        change(&mut slots);
        let needed = (slots.running + slots.waiting).saturating_sub(1);
        slots.borrowed.truncate(needed);
        self.freed.notify_all();
    }
}

pub struct Jobs {
    limit: usize,
    shared: Arc<Shared>,
    jobserver: Option<HelperThread>,
}

/// The right to keep one core busy.
pub struct Token<'a>(&'a Shared);

impl Drop for Token<'_> {
    fn drop(&mut self) {
        self.0.update(|slots| slots.running -= 1);
    }
}

impl Jobs {
    /// With no `limit`, one job for each core.
    pub fn new(limit: Option<NonZero<usize>>) -> Result<Self> {
        let limit = limit.or(std::thread::available_parallelism().ok()).map_or(1, NonZero::get);
        let shared = Arc::<Shared>::default();
        let receiver = shared.clone();
        let receive = move |token: std::io::Result<Acquired>| {
            receiver.update(|slots| match token {
                Ok(token) => slots.borrowed.push(token),
                Err(_) => slots.jobserver_failed = true,
            });
        };
        let _signals = super::DeferredSignals::new();
        let client = JOBSERVER.get().cloned().flatten();
        let jobserver = client.map(|client| client.into_helper_thread(receive)).transpose()?;
        Ok(Self { limit, shared, jobserver })
    }

    pub fn limit(&self) -> usize {
        self.limit
    }

    /// Waits for a free slot.
    pub fn acquire(&self) -> Token<'_> {
        let mut slots = self.shared.lock();
        slots.waiting += 1;
        if let Some(jobserver) =
            self.jobserver.as_ref().filter(|_| slots.running + slots.waiting > 1)
        {
            jobserver.request_token();
        }
        let full = |slots: &mut Slots| {
            let shared = self.jobserver.is_some() && !slots.jobserver_failed;
            slots.running >= self.limit || (shared && slots.running > slots.borrowed.len())
        };
        slots = self.shared.freed.wait_while(slots, full).unwrap_or_else(PoisonError::into_inner);
        slots.waiting -= 1;
        slots.running += 1;
        Token(&self.shared)
    }

    /// Runs `work` on each item in parallel, holding a token for each. It starts nothing after a
    /// failure, and reports that of the earliest item.
    pub fn map<T: Sync, R: Send>(
        &self,
        items: &[T],
        work: impl Fn(&T) -> Result<R> + Sync,
    ) -> Result<Vec<R>> {
        self.map_with(items, || (), |(), item| work(item))
    }

    /// As [`Self::map`], and each thread keeps a state of its own, such as a warm compiler.
    pub fn map_with<T: Sync, S, R: Send>(
        &self,
        items: &[T],
        new_state: impl Fn() -> S + Sync,
        work: impl Fn(&mut S, &T) -> Result<R> + Sync,
    ) -> Result<Vec<R>> {
        let (next, failed) = (AtomicUsize::new(0), AtomicBool::new(false));
        let drain = || {
            let (mut state, mut done) = (new_state(), Vec::new());
            loop {
                let _token = self.acquire();
                if failed.load(Ordering::Relaxed) {
                    break done;
                }
                let index = next.fetch_add(1, Ordering::Relaxed);
                let Some(item) = items.get(index) else { break done };
                let result = work(&mut state, item);
                failed.fetch_or(result.is_err(), Ordering::Relaxed);
                done.push((index, result));
            }
        };
        let mut done = std::thread::scope(|scope| {
            let others: Vec<_> =
                (1..self.limit.min(items.len())).map(|_| scope.spawn(drain)).collect();
            let mut done = drain();
            done.extend(others.into_iter().flat_map(joined));
            done
        });
        done.sort_by_key(|(index, _)| *index);
        done.into_iter().map(|(_, result)| result).collect()
    }
}
