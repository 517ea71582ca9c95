//! Stands between berth and a container engine, so that a test can choose when a call arrives.

use std::{
    fs,
    io::{self, Read, Write},
    net::Shutdown,
    os::unix::net::{UnixListener, UnixStream},
    sync::{Arc, Mutex, mpsc},
    thread,
};

use crate::{PATIENCE, Sandbox, engine::SOCKET};

type Trap = Option<(&'static str, mpsc::Sender<HeldCall>)>;

pub struct EngineRelay {
    trap: Arc<Mutex<Trap>>,
}

/// A call that has not reached the engine.
pub struct HeldCall {
    caller: UnixStream,
    request: Vec<u8>,
    engine: String,
}

impl EngineRelay {
    /// Takes over the socket of the sandbox's engine, which must be listening.
    pub fn start(sandbox: &Sandbox) -> Self {
        let (socket, engine) = (sandbox.path(SOCKET), sandbox.path("behind.sock"));
        fs::rename(&socket, &engine).expect("the engine listens");
        let listener = UnixListener::bind(socket).expect("the name is free");
        let relay = Self { trap: Arc::default() };
        let trap = relay.trap.clone();
        thread::spawn(move || {
            for mut caller in listener.incoming().flatten() {
                let (trap, engine) = (trap.clone(), engine.clone());
                thread::spawn(move || {
                    let mut request = vec![0; 4096];
                    let length = caller.read(&mut request).unwrap_or(0);
                    request.truncate(length);
                    let text = String::from_utf8_lossy(&request);
                    let sprung = trap.lock().expect("no panic").take_if(|(words, _)| text.contains(*words));
                    let call = HeldCall { caller, request, engine };
                    match sprung {
                        Some((_, test)) => drop(test.send(call)),
                        None => drop(call.pass_on()),
                    }
                });
            }
        });
        relay
    }

    /// Holds the first call that has these words, once `cause` has begun.
    #[track_caller]
    pub fn hold(&self, words: &'static str, cause: impl FnOnce()) -> HeldCall {
        let (sender, held) = mpsc::channel();
        *self.trap.lock().expect("no panic") = Some((words, sender));
        cause();
        held.recv_timeout(PATIENCE).expect("the call is made")
    }
}

impl HeldCall {
    /// Gives the caller's connection, with which to cut it.
    pub fn pass_on(self) -> io::Result<UnixStream> {
        let mut engine = UnixStream::connect(self.engine)?;
        engine.write_all(&self.request)?;
        for (from, to) in [(&self.caller, &engine), (&engine, &self.caller)] {
            let (mut from, mut to) = (from.try_clone()?, to.try_clone()?);
            thread::spawn(move || {
                io::copy(&mut from, &mut to).ok();
                to.shutdown(Shutdown::Write)
            });
        }
        Ok(self.caller)
    }

    /// In the engine's place.
    pub fn answer(mut self, body: &str) -> io::Result<()> {
        write!(self.caller, "HTTP/1.0 200 OK\r\n\r\n{body}")
    }
}
