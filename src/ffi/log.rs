//! Hands the library's `tracing` events to a callback.

use std::ffi::{c_char, c_void};
use std::fmt::{Debug, Write};
use std::sync::{OnceLock, PoisonError, RwLock};

use tracing::field::Field;
use tracing::level_filters::LevelFilter;
use tracing::{Event, Level, Metadata, Subscriber, span};

use super::arguments::{choice, usage};
use super::error::{WaveliftStatus, c_string, call};

/// How much a log line matters.
pub type WaveliftLogLevel = u32;
/// Something failed.
pub const WAVELIFT_LOG_ERROR: WaveliftLogLevel = 0;
/// Something failed that the library can do without, such as a write to the cache.
pub const WAVELIFT_LOG_WARNING: WaveliftLogLevel = 1;
/// A line or two for each shader.
pub const WAVELIFT_LOG_INFO: WaveliftLogLevel = 2;
/// A line for each dispatch too.
pub const WAVELIFT_LOG_DEBUG: WaveliftLogLevel = 3;
/// The IR after each pass too.
pub const WAVELIFT_LOG_TRACE: WaveliftLogLevel = 4;

const LEVELS: [Level; 5] = [Level::ERROR, Level::WARN, Level::INFO, Level::DEBUG, Level::TRACE];

/// Is given each log line, on the thread that made it. It must not call wavelift.
pub type WaveliftLog = Option<unsafe extern "C" fn(user: *mut c_void, level: WaveliftLogLevel, line: *const c_char)>;

struct Sink {
    callback: WaveliftLog,
    /// An exposed address.
    user: usize,
    level: Level,
}

static SINK: RwLock<Sink> = RwLock::new(Sink { callback: None, user: 0, level: Level::ERROR });

/// Sends the lines of `level` and above to `callback`, or none if it is null, which is the default. Once this returns,
/// the previous callback is no longer running.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn wavelift_set_log(
    level: WaveliftLogLevel,
    callback: WaveliftLog,
    user: *mut c_void,
) -> WaveliftStatus {
    static INSTALLED: OnceLock<bool> = OnceLock::new();
    call(|| {
        let level = choice(level, "level", &LEVELS)?;
        if !INSTALLED.get_or_init(|| tracing::subscriber::set_global_default(Forwarder).is_ok()) {
            return Err(usage("Rust code in this program already receives the log, through `tracing`".into()));
        }
        *SINK.write().unwrap_or_else(PoisonError::into_inner) =
            Sink { callback, user: user.expose_provenance(), level };
        tracing::callsite::rebuild_interest_cache();
        Ok(())
    })
}

struct Forwarder;

impl Subscriber for Forwarder {
    fn max_level_hint(&self) -> Option<LevelFilter> {
        let sink = SINK.read().unwrap_or_else(PoisonError::into_inner);
        Some(sink.callback.map(|_| sink.level).into())
    }

    fn enabled(&self, metadata: &Metadata) -> bool {
        metadata.is_event()
    }

    fn event(&self, event: &Event) {
        let mut line = String::new();
        event.record(&mut |field: &Field, value: &dyn Debug| {
            // Writing to a string cannot fail.
            let _ =
                if field.name() == "message" { write!(line, "{value:?}") } else { write!(line, " {field}={value:?}") };
        });
        let level = event.metadata().level();
        let sink = SINK.read().unwrap_or_else(PoisonError::into_inner);
        if let Some(callback) = sink.callback.filter(|_| *level <= sink.level) {
            let number = LEVELS.iter().take_while(|other| *other != level).count() as WaveliftLogLevel;
            // SAFETY: whoever set the callback vouched for it until it is replaced, which the lock prevents.
            unsafe { callback(std::ptr::with_exposed_provenance_mut(sink.user), number, c_string(line).as_ptr()) };
        }
    }

    fn new_span(&self, _: &span::Attributes) -> span::Id {
        span::Id::from_u64(1)
    }

    fn record(&self, _: &span::Id, _: &span::Record) {}

    fn record_follows_from(&self, _: &span::Id, _: &span::Id) {}

    fn enter(&self, _: &span::Id) {}

    fn exit(&self, _: &span::Id) {}
}
