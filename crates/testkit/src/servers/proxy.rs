//! A TCP proxy that delays, cuts or corrupts what passes through it.

use std::io::{Read, Write};
use std::net::{Ipv4Addr, Shutdown, TcpListener, TcpStream};
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst};
use std::sync::{Arc, Mutex, mpsc};
use std::thread;
use std::time::{Duration, Instant};

/// Counts of bytes are for each connection's answers.
#[derive(Clone, Copy, Debug, Default)]
pub enum Mischief {
    #[default]
    None,
    /// A round trip takes this long, and so does making a connection. Throughput is as before.
    Delay(Duration),
    /// Takes requests and never answers.
    Silence,
    CutAfter(usize),
    /// Changes one byte in each run of this many.
    CorruptEvery(usize),
}

#[derive(Default)]
struct Shared {
    mischief: Mutex<Mischief>,
    connections: AtomicUsize,
    is_stopped: AtomicBool,
}

pub struct Proxy {
    pub port: u16,
    shared: Arc<Shared>,
}

impl Proxy {
    /// Stands before a port on loopback.
    pub fn start(server: u16, mischief: Mischief) -> Self {
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).unwrap();
        let shared = Arc::new(Shared { mischief: mischief.into(), ..Shared::default() });
        let proxy = Self { port: listener.local_addr().unwrap().port(), shared: shared.clone() };
        thread::spawn(move || {
            for client in listener.incoming().flatten() {
                if shared.is_stopped.load(SeqCst) {
                    return;
                }
                shared.connections.fetch_add(1, SeqCst);
                let Ok(server) = TcpStream::connect((Ipv4Addr::LOCALHOST, server)) else {
                    continue;
                };
                let _ = (client.set_nodelay(true), server.set_nodelay(true));
                let (client, server) = (Arc::new(client), Arc::new(server));
                relay(client.clone(), server.clone(), shared.clone(), false);
                relay(server, client, shared.clone(), true);
            }
        });
        proxy
    }

    /// It holds for open connections too.
    pub fn set(&self, mischief: Mischief) {
        *self.shared.mischief.lock().unwrap() = mischief;
    }

    /// How many it has taken so far.
    pub fn connections(&self) -> usize {
        self.shared.connections.load(SeqCst)
    }
}

impl Drop for Proxy {
    fn drop(&mut self) {
        self.shared.is_stopped.store(true, SeqCst);
        let _ = TcpStream::connect((Ipv4Addr::LOCALHOST, self.port));
    }
}

/// One thread reads and another writes, so that a delay holds up no later bytes.
fn relay(from: Arc<TcpStream>, to: Arc<TcpStream>, shared: Arc<Shared>, is_answer: bool) {
    let (sender, pieces) = mpsc::channel::<(Instant, Vec<u8>)>();
    let opened = Instant::now();
    thread::spawn(move || {
        let (mut buffer, mut passed) = (vec![0; 256 << 10], 0);
        while let Ok(length @ 1..) = (&*from).read(&mut buffer) {
            let (mut piece, mut due) = (buffer[..length].to_vec(), Instant::now());
            match (*shared.mischief.lock().unwrap(), is_answer) {
                (Mischief::Delay(trip), _) => due = due.max(opened + trip) + trip / 2,
                (Mischief::Silence, _) => continue,
                (Mischief::CutAfter(most), true) => piece.truncate(most.saturating_sub(passed)),
                (Mischief::CorruptEvery(run), true) => {
                    let hit = piece.iter_mut().skip(run - 1 - passed % run).step_by(run);
                    hit.for_each(|byte| *byte ^= 0x20);
                }
                _ => {}
            }
            passed += length;
            let is_cut = piece.len() < length;
            if sender.send((due, piece)).is_err() || is_cut {
                return;
            }
        }
    });
    thread::spawn(move || {
        for (due, piece) in pieces {
            thread::sleep(due.saturating_duration_since(Instant::now()));
            if (&*to).write_all(&piece).is_err() {
                break;
            }
        }
        let _ = to.shutdown(Shutdown::Both);
    });
}
