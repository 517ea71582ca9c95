//! Stands between clients and the real broker, and cuts a connection at a chosen request.

use std::{
    io::{self, Read, Write},
    net::{Shutdown, SocketAddr, TcpListener, TcpStream},
    sync::{
        Arc, Mutex,
        atomic::{AtomicBool, Ordering},
    },
    thread,
};

/// Kafka's numbers for the kinds of request.
#[derive(Clone, Copy, Debug)]
pub enum Kind {
    Fetch = 1,
    ListOffsets = 2,
    Metadata = 3,
    ApiVersions = 18,
    CreateTopics = 19,
    DescribeConfigs = 32,
}

#[derive(Clone, Copy, Debug)]
pub struct Cut {
    pub kind: Kind,
    /// So many requests of the kind pass first.
    pub after: usize,
    /// The broker carries the request out, and only its answer is lost.
    pub arrives: bool,
}

pub struct Relay {
    pub address: SocketAddr,
    broker: SocketAddr,
    pending: Mutex<Option<Cut>>,
}

impl Relay {
    pub fn to(broker: &str) -> Arc<Self> {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let (address, broker) = (listener.local_addr().unwrap(), broker.parse().expect("a lone broker"));
        let relay = Arc::new(Self { address, broker, pending: Mutex::default() });
        let serving = relay.clone();
        thread::spawn(move || {
            for client in listener.incoming().flatten() {
                let relay = serving.clone();
                thread::spawn(move || relay.serve(&client));
            }
        });
        relay
    }

    pub fn plan(&self, cut: Cut) {
        *self.pending.lock().unwrap() = Some(cut);
    }

    pub fn has_cut(&self) -> bool {
        self.pending.lock().unwrap().is_none()
    }

    fn serve(&self, client: &TcpStream) -> io::Result<()> {
        let (broker, is_doomed) = (TcpStream::connect(self.broker)?, AtomicBool::new(false));
        let close = || [client, &broker].map(|stream| stream.shutdown(Shutdown::Both));
        thread::scope(|scope| {
            scope.spawn(|| (self.pass_requests(client, &broker, &is_doomed), close()));
            (self.pass_answers(&broker, client, &is_doomed), close()).0
        })
    }

    fn pass_requests(&self, client: &TcpStream, mut broker: &TcpStream, is_doomed: &AtomicBool) -> io::Result<()> {
        loop {
            let request = read_frame(client)?;
            match self.cut_at(i16::from_be_bytes([request[4], request[5]])) {
                Some(Cut { arrives: false, .. }) => return Ok(()),
                Some(_) => is_doomed.store(true, Ordering::SeqCst),
                None => {}
            }
            broker.write_all(&request)?;
        }
    }

    /// The broker's address is replaced in them, or else clients would go round the relay.
    fn pass_answers(&self, broker: &TcpStream, mut client: &TcpStream, is_doomed: &AtomicBool) -> io::Result<()> {
        let on_the_wire =
            |at: SocketAddr| [at.ip().to_string().as_bytes(), &u32::from(at.port()).to_be_bytes()].concat();
        let (theirs, ours) = (on_the_wire(self.broker), on_the_wire(self.address));
        loop {
            let mut answer = read_frame(broker)?;
            if is_doomed.load(Ordering::SeqCst) {
                return Ok(());
            }
            while let Some(start) = answer.windows(theirs.len()).position(|bytes| bytes == theirs) {
                answer[start..][..ours.len()].copy_from_slice(&ours);
            }
            client.write_all(&answer)?;
        }
    }

    fn cut_at(&self, kind: i16) -> Option<Cut> {
        self.pending.lock().unwrap().take_if(|cut| {
            let is_due = cut.kind as i16 == kind && cut.after == 0;
            cut.after -= usize::from(cut.kind as i16 == kind && !is_due);
            is_due
        })
    }
}

/// With the length that it starts with.
fn read_frame(mut stream: &TcpStream) -> io::Result<Vec<u8>> {
    let mut length = [0; 4];
    stream.read_exact(&mut length)?;
    let mut frame = length.to_vec();
    frame.resize(4 + u32::from_be_bytes(length) as usize, 0);
    stream.read_exact(&mut frame[4..])?;
    Ok(frame)
}
