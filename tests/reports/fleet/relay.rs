//! An HTTP server of the test's own, which sees each request whole before anything else does.

use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::{Ipv4Addr, TcpListener, TcpStream};
use std::sync::mpsc::{self, Receiver};
use std::thread;
use std::time::Duration;

use flate2::read::GzDecoder;

pub(super) struct Relay {
    pub(super) url: String,
    requests: Receiver<Request>,
}

/// One that is dropped without an answer has its connection cut.
pub(super) struct Request {
    pub(super) head: String,
    pub(super) body: Vec<u8>,
    client: TcpStream,
}

impl Relay {
    pub(super) fn start() -> Self {
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).unwrap();
        let (url, (sender, requests)) =
            (format!("http://{}", listener.local_addr().unwrap()), mpsc::channel());
        thread::spawn(move || {
            let mut whole =
                listener.incoming().flatten().filter_map(|client| Request::read(client).ok());
            whole.try_for_each(|request| sender.send(request))
        });
        Self { url, requests }
    }

    /// The next request, if one comes soon.
    pub(super) fn next(&self) -> Option<Request> {
        self.requests.recv_timeout(Duration::from_millis(5)).ok()
    }

    /// Gives what `work` does, and meanwhile has `handle` deal with each request.
    pub(super) fn serve<T: Send>(
        &self,
        work: impl FnOnce() -> T + Send,
        mut handle: impl FnMut(Request),
    ) -> T {
        thread::scope(|scope| {
            let work = scope.spawn(work);
            while !work.is_finished() {
                self.next().into_iter().for_each(&mut handle);
            }
            work.join().unwrap()
        })
    }
}

impl Request {
    fn read(client: TcpStream) -> io::Result<Self> {
        let (mut reader, mut head) = (BufReader::new(client.try_clone()?), String::new());
        while !head.ends_with("\r\n\r\n") {
            if reader.read_line(&mut head)? == 0 {
                return Err(io::ErrorKind::UnexpectedEof.into());
            }
        }
        let length =
            head.lines().find_map(|line| line.strip_prefix("content-length: ")?.parse().ok());
        let mut body = vec![0; length.unwrap_or(0)];
        reader.read_exact(&mut body)?;
        Ok(Self { head, body, client })
    }

    /// Whether it adds rows to `table`, or to any if that is empty.
    pub(super) fn inserts(&self, table: &str) -> bool {
        self.head.contains("INSERT") && self.head.contains(&format!(".{table}"))
    }

    /// Its body as it was before compression.
    pub(super) fn content(&self) -> Vec<u8> {
        let mut content = Vec::new();
        match self.head.contains("content-encoding: gzip") {
            true => drop(GzDecoder::new(&self.body[..]).read_to_end(&mut content).unwrap()),
            false => content.clone_from(&self.body),
        }
        content
    }

    /// Sends it to the server at `port`, with so many bytes of its body.
    pub(super) fn send(&self, port: u16, bytes: usize) -> io::Result<TcpStream> {
        let mut server = TcpStream::connect((Ipv4Addr::LOCALHOST, port))?;
        let head = self.head.replacen("\r\n", "\r\nConnection: close\r\n", 1);
        server.write_all(&[head.as_bytes(), &self.body[..bytes]].concat())?;
        Ok(server)
    }

    /// The reply of the server at `port`, which the client does not see.
    pub(super) fn ask(&self, port: u16) -> Vec<u8> {
        let mut reply = Vec::new();
        let _ =
            self.send(port, self.body.len()).and_then(|mut server| server.read_to_end(&mut reply));
        reply
    }

    pub(super) fn forward(self, port: u16) {
        let reply = self.ask(port);
        self.reply(&reply);
    }

    pub(super) fn reply(mut self, bytes: &[u8]) {
        let _ = self.client.write_all(bytes);
    }

    pub(super) fn answer(self, status: u16, body: &[u8]) {
        let head = format!(
            "HTTP/1.1 {status} X\r\nConnection: close\r\nContent-Length: {}\r\n\r\n",
            body.len()
        );
        self.reply(&[head.as_bytes(), body].concat());
    }
}
