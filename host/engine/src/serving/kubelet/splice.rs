//! Joins two connections. Each direction reads only as fast as it can write, through one small buffer.

use std::pin::pin;
use std::time::Duration;

use tokio::io::{AsyncRead, AsyncWrite, AsyncWriteExt, copy, sink, split};
use tokio::time::timeout;

/// How long one side may stay once the other has ended. Closing at once would reset the connection at the
/// peer's next ping, and lose the output that it has not read yet.
const LINGER: Duration = Duration::from_secs(30);

pub async fn splice(caller: impl AsyncRead + AsyncWrite, host: impl AsyncRead + AsyncWrite) {
    let ((mut from_caller, mut to_caller), (mut from_host, mut to_host)) = (split(caller), split(host));
    let mut input = pin!(async {
        if copy(&mut from_caller, &mut to_host).await.is_err() {
            // The host may have closed with output still on its way to a slow caller.
            let _ = copy(&mut from_caller, &mut sink()).await;
        }
        let _ = timeout(LINGER, to_host.shutdown()).await;
    });
    let mut output = pin!(async {
        let _ = copy(&mut from_host, &mut to_caller).await;
        let _ = timeout(LINGER, to_caller.shutdown()).await;
    });
    let _ = tokio::select! {
        () = &mut input => timeout(LINGER, output).await,
        () = &mut output => timeout(LINGER, input).await,
    };
}

#[cfg(test)]
mod tests {
    use tokio::io::{AsyncReadExt, DuplexStream, duplex};
    use tokio::task::JoinHandle;
    use tokio::time::sleep;

    use super::*;

    /// The caller's end, with next to no buffer, and the host's.
    fn spliced() -> (DuplexStream, DuplexStream, JoinHandle<()>) {
        let ((caller, near), (far, host)) = (duplex(16), duplex(1 << 16));
        (caller, host, tokio::spawn(splice(near, far)))
    }

    #[tokio::test(start_paused = true)]
    async fn a_caller_that_does_not_read_holds_the_host_back() {
        let (_caller, mut host, _task) = spliced();
        assert!(timeout(LINGER, host.write_all(&vec![0; 1 << 17])).await.is_err());
    }

    #[tokio::test(start_paused = true)]
    async fn a_slow_caller_that_keeps_pinging_gets_all_that_the_host_sent_before_it_left() {
        let (mut caller, mut host, _task) = spliced();
        host.write_all(&[7; 1 << 15]).await.unwrap();
        drop(host);
        caller.write_all(b"ping").await.unwrap();
        sleep(LINGER * 10).await;
        assert_eq!(caller.read_to_end(&mut Vec::new()).await.unwrap(), 1 << 15);
    }

    #[tokio::test(start_paused = true)]
    async fn when_either_side_leaves_the_other_is_told_and_need_not_agree() {
        for caller_leaves in [true, false] {
            let (caller, host, task) = spliced();
            let (leaving, mut staying) = if caller_leaves { (caller, host) } else { (host, caller) };
            drop(leaving);
            assert_eq!(staying.read(&mut [0]).await.unwrap(), 0);
            timeout(LINGER * 2, task).await.unwrap().unwrap();
        }
    }
}
