use std::time::Duration;

use super::client::Failure;

/// The waits before each further attempt.
const PAUSES: [Duration; 3] = [Duration::from_millis(250), Duration::from_secs(1), Duration::from_secs(4)];

/// Tries again after a failure that may pass. An attempt that sets its flag has made progress, which renews the tries.
pub(super) fn with_retries<T>(mut attempt: impl FnMut(&mut bool) -> Result<T, Failure>) -> Result<T, Failure> {
    let mut pauses = PAUSES.iter();
    loop {
        let mut advanced = false;
        let failure = match attempt(&mut advanced) {
            // A timeout has been a long wait already.
            Err(Failure::Timeout) if !advanced => return Err(Failure::Timeout),
            Err(failure @ (Failure::Timeout | Failure::Connection(_) | Failure::Status(429 | 500..))) => failure,
            outcome => return outcome,
        };
        if advanced {
            pauses = PAUSES.iter();
        }
        std::thread::sleep(*pauses.next().ok_or(failure)?);
    }
}
