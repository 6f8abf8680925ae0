//! Debian's ClickHouse, on loopback and in a folder of its own.

use std::fs::{self, File};
use std::io::{Read, Write};
use std::net::{Ipv4Addr, TcpListener, TcpStream};
use std::path::{Path, PathBuf};
use std::process::{self, Child, Command};
use std::sync::atomic::{AtomicU32, Ordering};
use std::time::Duration;

use tempfile::TempDir;

use crate::{Missing, program, run, wait_until};

const ZOOKEEPER: &str = "/usr/share/java/zookeeper.jar";

/// `default` may do all. The others have the password `s3cret NAME`, and the grants of the docs.
const USERS: &str = "<yandex>
    <profiles>
        <default/>
        <reader><readonly>1</readonly></reader>
        <lax>
            <skip_unavailable_shards>1</skip_unavailable_shards>
            <max_result_rows>1000000</max_result_rows>
            <result_overflow_mode>break</result_overflow_mode>
        </lax>
        <lax_reader><skip_unavailable_shards>1</skip_unavailable_shards><readonly>1</readonly></lax_reader>
    </profiles>
    <quotas><default/></quotas>
    <users>USERS</users>
</yandex>";

/// The servers to start. If there are several, they form the cluster `fleet`.
#[derive(Clone, Copy, Debug)]
pub struct Layout {
    /// How many shards.
    pub shards: usize,
    /// How many servers each has. With more than one, a ZooKeeper runs too.
    pub replicas: usize,
    /// Whether they speak HTTPS too, with a certificate from [`ClickHouse::ca_file`].
    pub has_tls: bool,
}

impl Layout {
    /// So many shards of one server each.
    pub const fn shards(shards: usize) -> Self {
        Self { shards, replicas: 1, has_tls: false }
    }
}

/// Servers that end when this is dropped.
pub struct ClickHouse {
    servers: Vec<Server>,
    keeper: Option<Child>,
    directory: TempDir,
}

struct Server {
    program: PathBuf,
    directory: PathBuf,
    http_port: u16,
    https_port: u16,
    native_port: u16,
    process: Option<Child>,
}

/// One below those that the kernel hands out, so that it stays free while its server is down.
pub fn free_port() -> u16 {
    static TAKEN: AtomicU32 = AtomicU32::new(0);
    let next = || 10_000 + (process::id() * 500 + TAKEN.fetch_add(1, Ordering::Relaxed)) % 20_000;
    let mut ports = std::iter::repeat_with(next).map(|port| port as u16);
    ports.find(|&port| TcpListener::bind((Ipv4Addr::LOCALHOST, port)).is_ok()).expect("a port")
}

impl ClickHouse {
    /// Returns once all of them answer.
    pub fn start(layout: Layout) -> Result<Self, Missing> {
        let in_sbin = Some(PathBuf::from("/usr/sbin/clickhouse-server")).filter(|it| it.exists());
        let program = in_sbin.map_or_else(|| program("clickhouse-server"), Ok)?;
        let directory = tempfile::tempdir().expect("a temporary directory");
        let server = |number: usize| Server {
            program: program.clone(),
            directory: directory.path().join(number.to_string()),
            http_port: free_port(),
            https_port: free_port(),
            native_port: free_port(),
            process: None,
        };
        let servers = Vec::from_iter((0..layout.shards * layout.replicas).map(server));
        let mut all = Self { servers, keeper: None, directory };
        let keeper = (layout.replicas > 1).then(|| all.start_keeper()).transpose()?;
        let tls = layout.has_tls.then(|| all.make_certificates()).transpose()?;
        let shared = all.cluster(layout) + &keeper.unwrap_or_default();
        for server in &mut all.servers {
            server.configure(&shared, tls.as_deref());
            server.start();
        }
        all.servers.iter().for_each(Server::await_answer);
        Ok(all)
    }

    fn cluster(&self, layout: Layout) -> String {
        let replica = |it: &Server| {
            format!("<replica><host>127.0.0.1</host><port>{}</port></replica>", it.native_port)
        };
        let shard = |servers: &[Server]| {
            format!("<shard>{}</shard>", String::from_iter(servers.iter().map(replica)))
        };
        let shards = String::from_iter(self.servers.chunks(layout.replicas).map(shard));
        format!("<remote_servers><fleet>{shards}</fleet></remote_servers>")
    }

    /// Gives the part of a configuration that leads to it.
    fn start_keeper(&mut self) -> Result<String, Missing> {
        let lacks = || Missing::Prerequisite("Debian's libzookeeper-java".into());
        let java =
            program("java").ok().filter(|_| Path::new(ZOOKEEPER).exists()).ok_or_else(lacks)?;
        let (root, port) = (self.directory.path(), free_port());
        let settings = format!(
            "dataDir={}/keeper\nclientPort={port}\nclientPortAddress=127.0.0.1\nadmin.enableServer=false\nforceSync=no\n",
            root.display()
        );
        fs::write(root.join("zoo.cfg"), settings).expect("the settings can be written");
        let mut keeper = Command::new(java);
        keeper.args([
            "-cp",
            ZOOKEEPER,
            "org.apache.zookeeper.server.ZooKeeperServerMain",
            "zoo.cfg",
        ]);
        self.keeper = Some(spawn_in(root, &mut keeper));
        wait_until("ZooKeeper serves", || {
            exchange(port, "srvr", 1).is_ok_and(|it| it.contains("Mode"))
        });
        Ok(format!("<zookeeper><node><host>127.0.0.1</host><port>{port}</port></node></zookeeper>"))
    }

    /// Gives the part of a configuration that uses them.
    fn make_certificates(&self) -> Result<String, Missing> {
        let root = self.directory.path();
        let new = "req -x509 -newkey rsa:2048 -nodes -days 2";
        for words in [
            format!("{new} -subj /CN=ca -keyout ca.key -out ca.pem"),
            format!(
                "{new} -subj /CN=server -keyout server.key -out server.pem -CA ca.pem -CAkey ca.key \
                 -addext subjectAltName=IP:127.0.0.1 -addext basicConstraints=CA:FALSE"
            ),
        ] {
            run(Command::new(program("openssl")?).args(words.split(' ')).current_dir(root))
                .success();
        }
        Ok(format!(
            "<openSSL><server><certificateFile>{root}/server.pem</certificateFile>
            <privateKeyFile>{root}/server.key</privateKeyFile>
            <verificationMode>none</verificationMode></server></openSSL>",
            root = root.display()
        ))
    }

    /// The certificate of the private CA.
    pub fn ca_file(&self) -> PathBuf {
        self.directory.path().join("ca.pem")
    }

    /// The HTTP port of one server.
    pub fn port(&self, server: usize) -> u16 {
        self.servers[server].http_port
    }

    /// The URL of one.
    pub fn url(&self, server: usize) -> String {
        format!("http://127.0.0.1:{}", self.port(server))
    }

    /// The same for HTTPS.
    pub fn secure_url(&self, server: usize) -> String {
        format!("https://127.0.0.1:{}", self.servers[server].https_port)
    }

    /// Those of all, as a comma list.
    pub fn urls(&self) -> String {
        Vec::from_iter((0..self.servers.len()).map(|server| self.url(server))).join(",")
    }

    /// The IDs of those that run.
    pub fn pids(&self) -> impl Iterator<Item = u32> {
        self.servers.iter().filter_map(|server| Some(server.process.as_ref()?.id()))
    }

    /// What one server says to a statement, which must succeed.
    #[track_caller]
    pub fn sql(&self, server: usize, statement: &str) -> String {
        let reply = self.servers[server].ask(statement).expect("the server answers");
        let (head, body) = reply.split_once("\r\n\r\n").expect("a reply");
        assert!(head.contains(" 200 "), "{statement}: {body}");
        body.trim_end().into()
    }

    /// Ends one server without warning.
    pub fn kill(&mut self, server: usize) {
        self.servers[server].process.take().into_iter().for_each(kill);
    }

    /// Starts it again, on what it had stored.
    pub fn restart(&mut self, server: usize) {
        self.kill(server);
        self.servers[server].start();
        self.servers[server].await_answer();
    }
}

impl Server {
    /// Parts that were merged away go soon, or a benchmark's would fill the disk.
    fn configure(&self, shared: &str, tls: Option<&str>) {
        let Self { directory, http_port, https_port, native_port, .. } = self;
        let tls =
            tls.map_or(String::new(), |tls| format!("<https_port>{https_port}</https_port>{tls}"));
        let config = format!(
            "<yandex><logger><level>warning</level><console>1</console></logger>
            <listen_host>127.0.0.1</listen_host>
            <http_port>{http_port}</http_port><tcp_port>{native_port}</tcp_port>
            <interserver_http_host>127.0.0.1</interserver_http_host>
            <interserver_http_port>{}</interserver_http_port>
            <path>{}/</path><users_config>users.xml</users_config>
            <merge_tree><old_parts_lifetime>10</old_parts_lifetime></merge_tree>
            <mark_cache_size>268435456</mark_cache_size>{shared}{tls}</yandex>",
            free_port(),
            directory.display()
        );
        let user = |(name, profile)| {
            let grants = format!(
                "<password>s3cret {name}</password>
                <allow_databases><database>oprofile</database></allow_databases>"
            );
            format!(
                "<{name}>{}<profile>{profile}</profile><quota>default</quota>
                <networks><ip>127.0.0.1</ip></networks></{name}>",
                if name == "default" { "<password/>" } else { &grants }
            )
        };
        let users = [("default", "default"), ("writer", "default")].into_iter();
        let users = users.chain(["reader", "lax", "lax_reader"].map(|name| (name, name)));
        let users = USERS.replace("USERS", &String::from_iter(users.map(user)));
        fs::create_dir(directory).expect("the folder can be made");
        for (name, text) in [("config.xml", config), ("users.xml", users)] {
            fs::write(directory.join(name), text).expect("the settings can be written");
        }
    }

    fn start(&mut self) {
        let mut command = Command::new(&self.program);
        command.arg(format!("--config-file={}/config.xml", self.directory.display()));
        self.process = Some(spawn_in(&self.directory, &mut command));
    }

    fn await_answer(&self) {
        wait_until("ClickHouse answers", || {
            self.ask("SELECT 1").is_ok_and(|it| it.ends_with("1\n"))
        });
    }

    fn ask(&self, statement: &str) -> std::io::Result<String> {
        let head = "POST /?wait_end_of_query=1 HTTP/1.0\r\nContent-Length";
        exchange(self.http_port, &format!("{head}: {}\r\n\r\n{statement}", statement.len()), 3600)
    }
}

/// `patience` is in seconds.
fn exchange(port: u16, request: &str, patience: u64) -> std::io::Result<String> {
    let (mut stream, mut reply) = (TcpStream::connect((Ipv4Addr::LOCALHOST, port))?, Vec::new());
    stream.set_read_timeout(Some(Duration::from_secs(patience)))?;
    stream.write_all(request.as_bytes())?;
    stream.read_to_end(&mut reply)?;
    Ok(String::from_utf8_lossy(&reply).into())
}

fn spawn_in(directory: &Path, command: &mut Command) -> Child {
    let log = File::create(directory.join("log")).expect("the log can be made");
    command
        .current_dir(directory)
        .stderr(log.try_clone().expect("a second descriptor"))
        .stdout(log);
    command.spawn().expect("the server starts")
}

fn kill(mut process: Child) {
    let _ = process.kill();
    let _ = process.wait();
}

impl Drop for ClickHouse {
    fn drop(&mut self) {
        let servers = self.servers.iter_mut().filter_map(|server| server.process.take());
        servers.chain(self.keeper.take()).for_each(kill);
    }
}
