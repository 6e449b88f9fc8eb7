//! A stand-in for the documented REST API of Confluent's Schema Registry, which can be made to fail.

use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::TcpListener;
use std::path::Path;
use std::sync::{Arc, Mutex};

use openssl::ssl::{SslAcceptor, SslFiletype, SslMethod};
use serde_json::{Value, json};

const GUID_PREFIX: &str = "abcdef00-0000-4000-8000-";

/// A status and a body, or `None` to hang up.
type Reply<Body> = Option<(u16, Body)>;

pub struct Registry {
    pub url: String,
    state: Arc<Mutex<State>>,
}

#[derive(Default)]
struct State {
    /// As the API returns them. An id is a position, counted from 1.
    schemas: Vec<Value>,
    requests: Vec<String>,
    authorization: Option<String>,
    failure: Option<Reply<&'static str>>,
}

impl Registry {
    pub fn start() -> Self {
        Self::serve(None, State::default())
    }

    /// Speaks TLS with the key and certificate in `pem`, and wants this `Authorization` header.
    pub fn start_secured(pem: &Path, authorization: &str) -> Self {
        let mut tls = SslAcceptor::mozilla_intermediate_v5(SslMethod::tls()).unwrap();
        tls.set_private_key_file(pem, SslFiletype::PEM).unwrap();
        tls.set_certificate_chain_file(pem).unwrap();
        Self::serve(Some(tls.build()), State { authorization: Some(authorization.into()), ..State::default() })
    }

    /// Returns the id of an Avro schema.
    pub fn register(&self, schema: &str) -> u32 {
        let registered = self.state.lock().unwrap().register("any", json!({ "schema": schema }));
        registered["id"].as_u64().unwrap() as u32
    }

    pub fn fail_with(&self, reply: Reply<&'static str>) {
        self.state.lock().unwrap().failure = Some(reply);
    }

    pub fn recover(&self) {
        self.state.lock().unwrap().failure = None;
    }

    /// The method and path of each so far.
    pub fn requests(&self) -> Vec<String> {
        self.state.lock().unwrap().requests.clone()
    }

    fn serve(tls: Option<SslAcceptor>, state: State) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let url = format!("{}://{}", if tls.is_some() { "https" } else { "http" }, listener.local_addr().unwrap());
        let state = Arc::new(Mutex::new(state));
        let shared = state.clone();
        std::thread::spawn(move || {
            for stream in listener.incoming().flatten() {
                // A client that breaks off is for its own test to notice.
                let _ = match &tls {
                    Some(tls) => tls.accept(stream).map_or(Ok(()), |stream| converse(stream, &shared)),
                    None => converse(stream, &shared),
                };
            }
        });
        Self { url, state }
    }
}

fn converse(stream: impl Read + Write, state: &Mutex<State>) -> io::Result<()> {
    let mut stream = BufReader::new(stream);
    let head: Vec<_> = stream.by_ref().lines().map_while(Result::ok).take_while(|line| !line.is_empty()).collect();
    let header = |wanted: &str| {
        head.iter()
            .filter_map(|line| line.split_once(": "))
            .find(|(name, _)| name.eq_ignore_ascii_case(wanted))
            .map(|it| it.1)
    };
    let mut body = vec![0; header("content-length").map_or(0, |length| length.parse().unwrap())];
    stream.read_exact(&mut body)?;
    let Some((request, _)) = head.first().and_then(|line| line.rsplit_once(' ')) else { return Ok(()) };
    let Some((status, body)) = state.lock().unwrap().answer(request, header("authorization"), &body) else {
        return Ok(());
    };
    write!(stream.get_mut(), "HTTP/1.1 {status} -\r\nConnection: close\r\nContent-Length: {}\r\n\r\n{body}", body.len())
}

impl State {
    fn answer(&mut self, request: &str, authorization: Option<&str>, body: &[u8]) -> Reply<String> {
        self.requests.push(request.into());
        if let Some(failure) = self.failure {
            return failure.map(|(status, body)| (status, body.into()));
        }
        if self.authorization.as_deref() != authorization {
            return Some((401, json!({ "error_code": 40101, "message": "Unauthorized" }).to_string()));
        }
        let path = percent_encoding::percent_decode_str(request.split('?').next()?).decode_utf8_lossy();
        let find = |is_it: &dyn Fn(&Value) -> bool| self.schemas.iter().find(|schema| is_it(schema)).cloned();
        let found = match path.split('/').collect::<Vec<_>>()[..] {
            ["GET ", "schemas", "types"] => Some(json!(["AVRO", "JSON", "PROTOBUF"])),
            ["GET ", "schemas", "ids", id] => find(&|schema| schema["id"].as_u64() == id.parse().ok()),
            ["GET ", "schemas", "guids", guid] => find(&|schema| schema["guid"] == guid),
            ["GET ", "subjects", subject, "versions", version] => {
                find(&|schema| schema["subject"] == subject && schema["version"].as_u64() == version.parse().ok())
            }
            ["POST ", "subjects", subject, ..] => Some(self.register(subject, serde_json::from_slice(body).unwrap())),
            _ => None,
        };
        let missing = || (404, json!({ "error_code": 40403, "message": "Schema not found" }).to_string());
        Some(found.map_or_else(missing, |found| (200, found.to_string())))
    }

    fn register(&mut self, subject: &str, mut schema: Value) -> Value {
        let versions = || self.schemas.iter().filter(|known| known["subject"] == subject);
        if let Some(known) = versions().find(|known| known["schema"] == schema["schema"]) {
            return known.clone();
        }
        let (id, version) = (self.schemas.len() + 1, versions().count() + 1);
        (schema["id"], schema["guid"]) = (id.into(), format!("{GUID_PREFIX}{id:012}").into());
        (schema["subject"], schema["version"]) = (subject.into(), version.into());
        self.schemas.push(schema.clone());
        schema
    }
}
